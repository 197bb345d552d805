package persist

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"path"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/keys"
)

// Query selects keys. All that is set must hold.
type Query struct {
	Class    string // "" is every class, in order
	Prefix   string
	Contains string
	Glob     string // as for [path.Match], against the whole key
	After    string // start past this key, in the direction of travel
	Reverse  bool
	Limit    int // 0 is no limit

	// At searches the store as it was then. That fails with [ErrCollected] unless
	// the class's retention reaches back so far, or GC has removed nothing since.
	At time.Time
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

func (q Query) matches(key string) bool {
	if q.Glob != "" {
		if ok, _ := path.Match(q.Glob, key); !ok { // check has vetted the pattern
			return false
		}
	}
	return strings.Contains(key, q.Contains)
}

// Search yields the newest version of each live key that matches, in byte order
// of the keys. A key that is written meanwhile appears once or not at all; for
// one moment, use [DB.FetchPrefix].
func (db *DB) Search(ctx context.Context, q Query) iter.Seq2[Version, error] {
	return func(yield func(Version, error) bool) {
		if err := db.search(ctx, q, false, func(v Version) bool { return yield(v, nil) }); err != nil {
			yield(Version{}, err)
		}
	}
}

func (db *DB) search(ctx context.Context, q Query, shallow bool, yield func(Version) bool) (err error) {
	if err := q.check(); err != nil {
		return err
	}
	classes := []string{q.Class}
	if q.Class == "" {
		if classes, err = db.Classes(ctx); err != nil {
			return err
		}
	}
	r := catalog.Range{Prefix: q.Prefix, Reverse: q.Reverse, Shallow: shallow, Deleted: !q.At.IsZero()}
	if literal := q.Glob[:strings.IndexAny(q.Glob+"*", `*?[\`)]; strings.HasPrefix(literal, r.Prefix) {
		r.Prefix = literal
	}
	const pageSize = 128
	page, left := make([]disk.Version, 0, min(cmp.Or(q.Limit, pageSize), pageSize)), q.Limit
	for i := range classes {
		r.Class, r.After = classes[i], q.After
		if q.Reverse {
			r.Class = classes[len(classes)-1-i]
		}
		for more := true; more; {
			if page, more, err = db.searchPage(ctx, q, &r, page); err != nil {
				return err
			}
			for _, v := range page {
				left--
				if !yield(versionOf(v)) || left == 0 {
					return nil
				}
			}
			if len(page) < cap(page) && cap(page) < pageSize { // most keys do not match
				page = make([]disk.Version, 0, pageSize)
			}
		}
	}
	return nil
}

// searchPage returns the matches among the next keys, and moves r past those keys.
func (db *DB) searchPage(ctx context.Context, q Query, r *catalog.Range, page []disk.Version) (matches []disk.Version, more bool, err error) {
	if err := db.enter(ctx); err != nil {
		return nil, false, err
	}
	defer db.leave()
	if page, err = db.catalog.Page(ctx, *r, page[:0]); err != nil {
		return nil, false, err
	}
	policy, err := db.settings.Of(r.Class)
	if err != nil {
		return nil, false, err
	}
	// Whole keys may be gone, and nothing is left to say so.
	if !q.At.IsZero() && !db.historyIntact(policy, disk.Version{}, 0, nanos(q.At)) {
		return nil, false, fmt.Errorf("class %s: %w", r.Class, ErrCollected)
	}
	more = len(page) == cap(page)
	if more {
		r.After = page[len(page)-1].Name
	}
	matches = page[:0]
	for _, v := range page {
		live := v.Ext == "" || v.Live() && (policy.Expire == 0 || !policy.Expired(v, db.now())) // no Ext is a subfolder
		if !q.matches(v.Name) {
			continue
		}
		if !q.At.IsZero() {
			if v, live, err = db.versionAt(ctx, v.Key, nanos(q.At)); err != nil {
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
func (db *DB) Classes(ctx context.Context) (classes []string, err error) {
	err = db.during(ctx, func() (err error) {
		classes, err = db.catalog.Classes(ctx)
		return err
	})
	return classes, err
}
