package ui

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/fsjournal/fsjournal/persist"
)

var errBadRequest = errors.New("bad request")

// request has its parameters in the query, where a browser leaves keys such as "a/../b" alone.
type request struct {
	url.Values
	ctx  context.Context
	path string
}

func newRequest(r *http.Request) *request { return &request{r.URL.Query(), r.Context(), r.URL.Path} }

// number returns a parameter that counts something, or 0 if it is missing.
func (r *request) number(name string) (int64, error) {
	if r.Get(name) == "" {
		return 0, nil
	}
	n, err := strconv.ParseUint(r.Get(name), 10, 62)
	if err != nil {
		return 0, fmt.Errorf("%w: %s is not a whole number", errBadRequest, name)
	}
	return int64(n), nil
}

// version returns the version that the parameters class, key and at name, each with a suffix.
// Without at, its time is zero and it stands for the key's present value.
func (r *request) version(suffix string) (persist.Version, error) {
	v, err := persist.ParseVersion(r.Get("at" + suffix))
	if err != nil {
		return v, fmt.Errorf("%w: %w", errBadRequest, err)
	}
	v.Class, v.Key = r.Get("class"+suffix), r.Get("key"+suffix)
	return v, nil
}

// With returns the request's address with some parameters replaced. An empty value removes one.
func (r *request) With(namesAndValues ...any) string {
	return address(r.path, maps.Clone(r.Values), namesAndValues)
}

func link(path string, namesAndValues ...any) string {
	return address(path, url.Values{}, namesAndValues)
}

func address(path string, query url.Values, namesAndValues []any) string {
	for pair := range slices.Chunk(namesAndValues, 2) {
		query.Set(fmt.Sprint(pair[0]), fmt.Sprint(pair[1]))
	}
	maps.DeleteFunc(query, func(_ string, values []string) bool { return values[0] == "" })
	return (&url.URL{Path: path, RawQuery: query.Encode()}).String()
}

// versionLink returns the address of one of a version's pages.
func versionLink(path string, v persist.Version) string {
	return link(path, "class", v.Class, "key", v.Key, "at", v)
}

// firstRows returns up to limit items, and whether there are more.
func firstRows[T any](items iter.Seq2[T, error], limit int) (rows []T, more bool, _ error) {
	for item, err := range items {
		if err != nil {
			return nil, false, err
		}
		if len(rows) == limit {
			return rows, true, nil
		}
		rows = append(rows, item)
	}
	return rows, false, nil
}
