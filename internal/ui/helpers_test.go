package ui

import (
	"html"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
)

// fixture is a writer, and a site on a read-only handle of the same store.
type fixture struct {
	t    *testing.T
	db   *persist.DB
	dir  string
	site *Site
}

func openStore(t *testing.T, dir string, opts *persist.Options) *persist.DB {
	db, err := persist.Open(dir, opts)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}

func newFixture(t *testing.T) fixture {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "store")
	db := openStore(t, dir, &persist.Options{NoGC: true})
	return fixture{t, db, dir, New(openStore(t, dir, &persist.Options{ReadOnly: true}), dir)}
}

func (f fixture) put(class, key string, value any, opts ...persist.WriteOption) persist.Version {
	v, err := f.db.Store(f.t.Context(), class, key, value, opts...)
	require.NoError(f.t, err)
	return v
}

func (f fixture) commit(b *persist.Batch) {
	_, err := f.db.Commit(f.t.Context(), b)
	require.NoError(f.t, err)
}

// overwrite changes a version's file as a person would.
func (f fixture) overwrite(v persist.Version, content string) {
	require.NoError(f.t, f.db.Checkpoint(f.t.Context()))
	require.NoError(f.t, os.WriteFile(f.db.Path(v), []byte(content), 0o600))
}

type reply struct {
	status int
	header http.Header
	body   string
}

func (f fixture) get(target string) reply {
	w := httptest.NewRecorder()
	f.site.ServeHTTP(w, httptest.NewRequestWithContext(f.t.Context(), http.MethodGet, "http://localhost:8417"+target, nil))
	return reply{w.Code, w.Header(), w.Body.String()}
}

func (f fixture) ok(target string) reply {
	f.t.Helper()
	r := f.get(target)
	require.Equal(f.t, http.StatusOK, r.status, "%s: %s", target, r.text())
	return r
}

var tag = regexp.MustCompile(`<[^>]*>`)

// text returns what a reader sees, with each run of white space as one space.
func (r reply) text() string {
	return strings.Join(strings.Fields(html.UnescapeString(tag.ReplaceAllString(r.body, ""))), " ")
}

// all returns the first group of each match.
func (r reply) all(pattern string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(r.body, -1) {
		found = append(found, html.UnescapeString(match[1]))
	}
	return found
}

// walk follows the links to the next page, and returns the matches of all pages.
func (f fixture) walk(target, pattern string) (found []string, pages int) {
	f.t.Helper()
	for next := []string{target}; len(next) > 0; pages++ {
		r := f.ok(next[0])
		found, next = append(found, r.all(pattern)...), r.all(`rel="next" href="([^"]*)"`)
		require.Less(f.t, pages, 100)
	}
	return found, pages
}
