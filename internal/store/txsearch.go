package store

import (
	"cmp"
	"context"
	"hash/maphash"
	"slices"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/changelog"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/retention"
)

// Search is [Store.Search] in a transaction, for the present.
func (t *Tx) Search(ctx context.Context, q Query, yield func(disk.Version) bool) error {
	if err := q.check(); err != nil {
		return err
	}
	classes, err := t.classesOf(ctx, q)
	if err != nil {
		return err
	}
	left := q.Limit
	for r := range q.ranges(classes) {
		more := true
		err := t.searchClass(ctx, q, r, func(v disk.Version) bool {
			left--
			more = yield(v) && left != 0
			return more
		})
		if err != nil || !more {
			return err
		}
	}
	return nil
}

func (t *Tx) classesOf(ctx context.Context, q Query) (classes []string, err error) {
	if q.Class != "" {
		return []string{q.Class}, nil
	}
	err = t.Read(ctx, func() (err error) {
		stored, err := t.store.Classes(ctx)
		t.DependOn("", q.Prefix, func(c changelog.Change, _ bool) (matches, sure bool) {
			return !slices.Contains(stored, c.Class), true
		})
		classes = slices.Clone(stored)
		return err
	})
	for _, k := range t.overridden {
		if i, found := slices.BinarySearch(classes, k.Class); !found {
			classes = slices.Insert(classes, i, k.Class)
		}
	}
	return classes, err
}

// searchClass merges the catalog's pages with the overlay. An attempt depends on the range only as
// far as its pages reach, so these start small.
func (t *Tx) searchClass(ctx context.Context, q Query, r catalog.Range, yield func(disk.Version) bool) error {
	searched := &searchedRange{Range: r, query: q}
	predicate := func(c changelog.Change, _ bool) (matches, sure bool) {
		return searched.reaches(c.Name) && q.matches(c.Name), true
	}
	for size := min(cmp.Or(q.Limit, 8), pageSize); ; size = min(4*size, pageSize) {
		var page []disk.Version
		var policy retention.Policy
		err := t.Read(ctx, func() error {
			return t.store.WhileOpen(ctx, func() (err error) {
				if page, err = t.store.Catalog.Page(ctx, r, make([]disk.Version, 0, size)); err != nil {
					return err
				}
				if policy, err = t.policy(r.Class); err != nil {
					return err
				}
				if searched.end == "" && t.writable {
					t.DependOn(r.Class, r.Prefix, predicate)
					t.searched = append(t.searched, searched)
				}
				t.extend(searched, page, policy)
				return nil
			})
		})
		for err == nil {
			var v disk.Version
			switch o := t.nextOverride(r); {
			case o != nil && searched.reaches(o.key.Name) && (len(page) == 0 || !r.Precedes(page[0].Name, o.key.Name)):
				v, err = t.Version(ctx, o.key)
			case len(page) == 0:
			case !policy.Live(page[0], t.clock):
				v.Key = page[0].Key
				if q.matches(v.Name) {
					t.assume(assumption{Version: v}) // it comes back if the clock does
				}
			default:
				v = page[0]
				if (v.TTL > 0 || policy.Expires()) && q.matches(v.Name) {
					t.assume(assumption{Version: v}) // no change will tell of its expiry in time
				}
			}
			if v.Name == "" {
				break
			}
			r.After = v.Name
			if len(page) > 0 && page[0].Name == v.Name {
				page = page[1:]
			}
			if err == nil && v.Live() && q.matches(v.Name) && !yield(v) {
				return nil
			}
		}
		if err != nil || searched.end == "" {
			return err
		}
	}
}

// nextOverride returns the first override in a range, or nil.
func (t *Tx) nextOverride(r catalog.Range) (next *override) {
	if t.overlay.Len() == 0 {
		return nil
	}
	pivot, walk := r.Prefix, t.overlay.Ascend
	if r.Reverse {
		pivot, walk = r.Prefix+"\xff", t.overlay.Descend // no UTF-8 has that byte
	}
	if r.After != "" && r.Precedes(pivot, r.After) {
		pivot = r.After
	}
	walk(overlayKey(disk.Key{Class: r.Class, Name: pivot}), func(_ string, o *override) bool {
		if o.key.Class != r.Class || !strings.HasPrefix(o.key.Name, r.Prefix) {
			return false
		}
		if r.Holds(o.key.Name) {
			next = o
		}
		return o.key.Name == r.After
	})
	return next
}

// searchedRange is the part of a range that a search has read from the catalog.
type searchedRange struct {
	catalog.Range
	query  Query
	end    string // the last key of the last page, or "" once the range has been read to its end
	digest uint64 // the sum of the hashes of the values' versions
}

func (r *searchedRange) reaches(name string) bool {
	return r.Holds(name) && (r.end == "" || !r.Precedes(r.end, name))
}

var digestSeed = maphash.MakeSeed()

// extend adds the next page to a searched range. A page that is not full is the last.
func (t *Tx) extend(r *searchedRange, page []disk.Version, policy retention.Policy) {
	r.end = ""
	if len(page) == cap(page) {
		r.end = page[len(page)-1].Name
	}
	for _, v := range page {
		if t.writable && policy.Live(v, t.clock) && r.query.matches(v.Name) {
			r.digest += maphash.Comparable(digestSeed, v)
		}
	}
}

// relistAfter is the age from which an attempt searches again before it commits. A younger one
// misses no change by hand for longer than any other read may.
const relistAfter = time.Second

// checkSearched outdates an attempt if its searches would find other keys, for a reason that its tail
// does not give: a change of retention, or a change by hand in a folder that is polled.
func (t *Tx) checkSearched(ctx context.Context) error {
	for _, was := range t.searched {
		policy, err := t.store.Settings.Of(was.Class)
		if err != nil {
			return err
		}
		if first, _ := t.policy(was.Class); policy.Same(first) && time.Since(t.began) < relistAfter {
			continue
		}
		now := searchedRange{Range: was.Range, query: was.query}
		for more := true; more; more = now.end != "" {
			page, err := t.store.Catalog.Page(ctx, now.Range, make([]disk.Version, 0, pageSize))
			if err != nil {
				return err
			}
			t.extend(&now, slices.DeleteFunc(page, func(v disk.Version) bool { return !was.reaches(v.Name) }), policy)
			now.After = now.end
		}
		if now.digest != was.digest {
			t.outdate(disk.Key{})
			break
		}
	}
	return nil
}

// Recheck has a slow attempt call differs before it commits, since nothing tells of a change by hand in
// a folder that is polled. That searches again, and reports whether the result may differ.
func (t *Tx) Recheck(differs func(context.Context) (bool, error)) {
	if t.writable {
		t.rechecks = append(t.rechecks, differs)
	}
}

// runRechecks outdates a slow attempt if any function given to [Tx.Recheck] says so.
func (t *Tx) runRechecks(ctx context.Context) error {
	if time.Since(t.began) < relistAfter {
		return nil
	}
	for _, recheck := range t.rechecks {
		differs, err := recheck(ctx)
		if err != nil {
			return err
		} else if differs {
			t.outdate(disk.Key{})
			break
		}
	}
	return nil
}
