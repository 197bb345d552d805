package journalfs

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/fsjournal/fsjournal/journalfs/internal/packindex"
	"github.com/fsjournal/fsjournal/persist"
)

// errEnough ends a scan early.
var errEnough = errors.New("enough entries")

// Find returns the entry that recorded a key, whether or not it has since been
// cancelled, or [ErrNotFound].
func (j *Journal) Find(ctx context.Context, key string) (Entry, error) {
	var h history
	err := j.withView(ctx, func(v *view) (err error) {
		h, err = v.lookup(ctx, key)
		return err
	})
	if err != nil {
		return Entry{}, err
	}
	if h.recorded == nil {
		return Entry{}, keyError(key, ErrNotFound)
	}
	return h.recorded.clone(), nil
}

// Read yields the entries that match, in order of position or its reverse, and
// stops after an error. Entries recorded once it has begun are left out, and
// those erased meanwhile may be. The loop's body may use the journal freely.
func (j *Journal) Read(ctx context.Context, f Filter) iter.Seq2[Entry, error] {
	return entries(f, func(q *query, emit func(*Entry) error) error { return j.scan(ctx, q, emit) })
}

// Follow yields the entries that match, in order of position, and then each new
// one as any process records it. It ends at the filter's Limit, or else with an
// error: the context's, or [persist.ErrClosed].
func (j *Journal) Follow(ctx context.Context, f Filter) iter.Seq2[Entry, error] {
	return entries(f, func(q *query, emit func(*Entry) error) error {
		if q.reverse {
			return badArgument("the journal cannot be followed newest first")
		}
		ctx, stop := j.untilClosed(ctx)
		defer stop()
		err := j.follow(ctx, q, emit)
		if errors.Is(err, context.Canceled) && j.life.Err() != nil {
			return persist.ErrClosed
		}
		return err
	})
}

func (j *Journal) follow(ctx context.Context, q *query, emit func(*Entry) error) error {
	readOn := func() error {
		part := *q
		err := j.scan(ctx, &part, emit)
		q.after = max(q.after, part.through)
		return err
	}
	// Before reading, or an entry that came in between would wake nobody.
	changes := j.db.Watch(ctx, j.class, "", persist.Version{})
	if err := readOn(); err != nil {
		return err
	}
	for _, err := range changes {
		if err == nil {
			err = readOn()
		}
		if err != nil {
			return err
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return persist.ErrClosed
}

// entries makes an iterator of a source of matches, and applies the filter's limit.
func entries(f Filter, source func(q *query, emit func(*Entry) error) error) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		q, err := f.compile()
		if err == nil {
			count := 0
			err = source(&q, func(e *Entry) error {
				count++
				if !yield(*e, nil) || count == f.Limit {
					return errEnough
				}
				return nil
			})
		}
		if err != nil && !errors.Is(err, errEnough) {
			yield(Entry{}, err)
		}
	}
}

// scan calls fn with each match up to the present last position. It narrows q
// as it goes, so that on a later view it carries on where it stopped.
func (j *Journal) scan(ctx context.Context, q *query, fn func(*Entry) error) error {
	return j.withView(ctx, func(v *view) error {
		q.through = min(q.through, v.last())
		return v.scan(ctx, q, func(e *Entry) error {
			if q.reverse {
				q.through = e.Position - 1
			} else {
				q.after = e.Position
			}
			return fn(e)
		})
	})
}

// scan calls fn with each match, until it fails. fn may keep a copy of the entry.
func (v *view) scan(ctx context.Context, q *query, fn func(*Entry) error) error {
	if q.reverse {
		if err := v.scanRecent(ctx, q, fn); err != nil {
			return err
		}
	}
	var r packReader // one for all packs, as it and its buffer live on the heap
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
	if q.reverse {
		return nil
	}
	return v.scanRecent(ctx, q, fn)
}

// packsFor yields the packs that may hold a match, in the query's order.
func (v *view) packsFor(q *query) iter.Seq[*pack] {
	lacks := make([]bool, len(v.packs))
	if q.object != "" {
		lacks = lacking(lacks[:0], v.packs, packindex.Object, packindex.Hash(q.object))
	} else if q.member != "" {
		lacks = lacking(lacks[:0], v.packs, packindex.Member, packindex.Hash(q.member))
	}
	return func(yield func(*pack) bool) {
		for i, p := range inOrder(v.packs, q.reverse) {
			if !lacks[i] && q.overlaps(p.First, p.Last) && !yield(p) {
				return
			}
		}
	}
}

func (v *view) scanRecent(ctx context.Context, q *query, fn func(*Entry) error) error {
	for _, r := range inOrder(v.recent, q.reverse) {
		if !q.overlaps(r.first(), r.last()) {
			continue
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		for n := range r.entries {
			if q.reverse {
				n = len(r.entries) - 1 - n
			}
			if !q.matches(&r.entries[n]) {
				continue
			}
			if err := fn(new(r.entries[n].clone())); err != nil {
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
