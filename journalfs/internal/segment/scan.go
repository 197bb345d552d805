package segment

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/packindex"
)

// Scan calls fn with each match up to the current last position. It narrows q as it goes, so that after a reload
// it continues where it stopped.
func (s *Store) Scan(ctx context.Context, q *entry.Query, fn func(*entry.Entry) error) error {
	return s.WithView(ctx, func(v *View) error {
		q.Through = min(q.Through, v.Last())
		return v.Scan(ctx, q, func(e *entry.Entry) error {
			if q.Reverse {
				q.Through = e.Position - 1
			} else {
				q.After = e.Position
			}
			return fn(e)
		})
	})
}

// Scan calls fn with each match, until it fails. fn may keep a copy of the entry.
func (v *View) Scan(ctx context.Context, q *entry.Query, fn func(*entry.Entry) error) error {
	if q.Whole || q.After > 0 {
		if err := v.Trimmed.CheckWhole(q); err != nil {
			return err
		}
	}
	if q.Reverse {
		if err := v.scanRecent(ctx, q, fn); err != nil {
			return err
		}
	}
	var r packReader // reused for all packs, to save allocations
	for p := range v.packsFor(q) {
		next, err := p.reader(ctx)
		if err != nil {
			return err
		}
		next.buf = r.buf
		r = next
		if err := r.scan(ctx, q, fn); err != nil {
			return err
		}
	}
	if q.Reverse {
		return nil
	}
	return v.scanRecent(ctx, q, fn)
}

// packsFor yields the packs that may hold a match, in the query's order. It keeps their indexes from filling memory.
func (v *View) packsFor(q *entry.Query) iter.Seq[*Pack] {
	lacks := make([]bool, len(v.PackFiles))
	if q.Object != "" {
		lacks = appendLacks(lacks[:0], v.PackFiles, packindex.Object, packindex.Hash(q.Object))
	} else if q.Member != "" {
		lacks = appendLacks(lacks[:0], v.PackFiles, packindex.Member, packindex.Hash(q.Member))
	}
	return func(yield func(*Pack) bool) {
		for i, p := range inOrder(v.PackFiles, q.Reverse) {
			if lacks[i] || !q.Overlaps(p.First, p.Last) {
				continue
			}
			before := p.cached()
			if !yield(p) {
				return
			}
			if p.cached() > before {
				v.trimIndexes()
			}
		}
	}
}

func (v *View) scanRecent(ctx context.Context, q *entry.Query, fn func(*entry.Entry) error) error {
	for _, r := range inOrder(v.Recent, q.Reverse) {
		if !q.Overlaps(r.first(), r.Last()) {
			continue
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		for n := range r.Entries {
			if q.Reverse {
				n = len(r.Entries) - 1 - n
			}
			if !q.Matches(&r.Entries[n]) {
				continue
			}
			if err := fn(new(entry.Clone(&r.Entries[n]))); err != nil {
				return err
			}
		}
	}
	return nil
}

func inOrder[T any](items []T, reverse bool) iter.Seq2[int, T] {
	if reverse {
		return slices.Backward(items)
	}
	return slices.All(items)
}

// Mentions reports whether any entry has the member as its member or object.
func (p *Pack) Mentions(ctx context.Context, member string) (bool, error) {
	r, err := p.reader(ctx)
	for _, f := range []entry.Filter{{Member: member}, {Object: member}} {
		if err == nil {
			q, _ := entry.Compile(f) // the caller has checked the member
			err = r.scan(ctx, &q, func(*entry.Entry) error { return ErrStop })
		}
	}
	if errors.Is(err, ErrStop) {
		return true, nil
	}
	return false, err
}
