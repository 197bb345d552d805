package store

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/keys"
)

// Query has the fields and meanings of persist.Query.
type Query struct {
	Class, Prefix, Contains, Glob, After, Before string
	Reverse                                      bool
	Limit                                        int
	AfterClass                                   string
	At                                           time.Time
}

func (q Query) check() error {
	if _, err := path.Match(q.Glob, ""); err != nil {
		return fmt.Errorf("glob %q: %w", q.Glob, err)
	}
	if q.Limit < 0 {
		return fmt.Errorf("the limit %d is negative", q.Limit)
	}
	if q.Class == "" {
		return nil
	}
	return keys.CheckClass(q.Class)
}

// StartIn returns the key past which the search starts in a class, or "" if it starts at the
// first. It reports false if the class comes before AfterClass, and so is left out.
func (q Query) StartIn(class string) (after string, ok bool) {
	if q.AfterClass == "" || class == q.AfterClass {
		return q.After, true
	}
	return "", (class > q.AfterClass) != q.Reverse
}

func (q Query) matches(key string) bool {
	if q.Glob != "" {
		if ok, _ := path.Match(q.Glob, key); !ok { // check has vetted the pattern
			return false
		}
	}
	return strings.Contains(key, q.Contains)
}

const pageSize = 128

// ranges yields what the search covers in each of some classes, which it may reorder.
func (q Query) ranges(classes []string) iter.Seq[catalog.Range] {
	r := catalog.Range{Prefix: q.Prefix, Before: q.Before, Reverse: q.Reverse, Deleted: !q.At.IsZero()}
	if literal := q.Glob[:strings.IndexAny(q.Glob+"*", `*?[\`)]; strings.HasPrefix(literal, r.Prefix) {
		r.Prefix = literal
	}
	if q.Reverse {
		slices.Reverse(classes)
	}
	return func(yield func(catalog.Range) bool) {
		for _, r.Class = range classes {
			var included bool
			r.After, included = q.StartIn(r.Class)
			if included && !yield(r) {
				return
			}
		}
	}
}

// Search calls yield with the newest version of each live key that matches, in byte
// order. If shallow, it gives each subfolder, as a name with no Ext, in place of its keys.
func (s *Store) Search(ctx context.Context, q Query, shallow bool, yield func(disk.Version) bool) (err error) {
	if err := q.check(); err != nil {
		return err
	}
	classes := []string{q.Class}
	if q.Class == "" {
		if classes, err = s.Classes(ctx); err != nil {
			return err
		}
	}
	page, left := make([]disk.Version, 0, min(cmp.Or(q.Limit, pageSize), pageSize)), q.Limit
	for r := range q.ranges(classes) {
		r.Shallow = shallow
		for more := true; more; {
			if page, more, err = s.searchPage(ctx, q, &r, page); err != nil {
				return err
			}
			for _, v := range page {
				left--
				if !yield(v) || left == 0 {
					return nil
				}
			}
			if more && len(page) < cap(page) && cap(page) < pageSize { // most keys do not match
				page = make([]disk.Version, 0, pageSize)
			}
		}
	}
	return nil
}

// searchPage returns the matches among the next keys, and moves r past those keys.
func (s *Store) searchPage(ctx context.Context, q Query, r *catalog.Range, page []disk.Version) (matches []disk.Version, more bool, err error) {
	if err := s.enter(ctx); err != nil {
		return nil, false, err
	}
	defer s.leave()
	if page, err = s.Catalog.Page(ctx, *r, page[:0]); err != nil {
		return nil, false, err
	}
	policy, err := s.Settings.Of(r.Class)
	if err != nil {
		return nil, false, err
	}
	// Whole keys may be gone, and nothing is left to say so.
	if !q.At.IsZero() && !s.historyIntact(policy, disk.Version{}, 0, Nanos(q.At)) {
		return nil, false, fmt.Errorf("class %s: %w", r.Class, ErrCollected)
	}
	more = len(page) == cap(page)
	if more {
		r.After = page[len(page)-1].Name
	}
	matches = page[:0]
	for _, v := range page {
		live := v.Ext == "" || policy.Live(v, s.Now) // no Ext is a subfolder
		if !q.matches(v.Name) {
			continue
		}
		if !q.At.IsZero() {
			if v, live, err = s.versionAt(ctx, v.Key, Nanos(q.At)); err != nil {
				return nil, false, err
			}
		}
		if live {
			matches = append(matches, v)
		}
	}
	return matches, more, nil
}

// Classes returns the names of the classes that have a folder, in byte order.
func (s *Store) Classes(ctx context.Context) (classes []string, err error) {
	err = s.WhileOpen(ctx, func() (err error) {
		classes, err = s.Catalog.Classes(ctx)
		return err
	})
	return classes, err
}
