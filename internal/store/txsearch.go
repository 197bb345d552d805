package store

import (
	"cmp"
	"context"
	"slices"
	"strings"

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
		t.DependOn(&Predicate{Prefix: q.Prefix, Matches: func(c changelog.Change, _ bool) (matches, sure bool) {
			return !slices.Contains(stored, c.Class), true
		}})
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
	searched := r
	end := "" // the last key of the last page, or "" once the range has been read to its end
	within := func(name string) bool { return searched.Holds(name) && (end == "" || !r.Precedes(end, name)) }
	predicate := &Predicate{Class: r.Class, Prefix: r.Prefix, Matches: func(c changelog.Change, _ bool) (matches, sure bool) {
		return within(c.Name) && q.matches(c.Name), true
	}}
	for size := min(cmp.Or(q.Limit, 8), pageSize); ; size = min(4*size, pageSize) {
		var page []disk.Version
		var policy retention.Policy
		err := t.Read(ctx, func() error {
			return t.store.WhileOpen(ctx, func() (err error) {
				if page, err = t.store.Catalog.Page(ctx, r, make([]disk.Version, 0, size)); err != nil {
					return err
				}
				if end == "" {
					t.DependOn(predicate)
				}
				end = ""
				if len(page) == size {
					end = page[size-1].Name
				}
				policy, err = t.store.Settings.Of(r.Class)
				return err
			})
		})
		for err == nil {
			var v disk.Version
			switch o := t.nextOverride(r); {
			case o != nil && within(o.key.Name) && (len(page) == 0 || !r.Precedes(page[0].Name, o.key.Name)):
				v, err = t.Version(ctx, o.key)
			case len(page) == 0:
			case !policy.Live(page[0], t.clock):
				v.Key = page[0].Key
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
		if err != nil || end == "" {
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
