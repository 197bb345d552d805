package journalfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
	"github.com/fsjournal/fsjournal/journalfs/internal/writer"
	"github.com/fsjournal/fsjournal/persist"
)

// Filter chooses entries. The zero Filter chooses all, oldest first. Apart from After, a cancellation
// matches whenever its activity does.
//
//	Member, Object string
//	Verbs          []string  // any of these patterns: a verb, "prefix.*" or "*"
//	Since, Until   time.Time // OccurredAt is in [Since, Until); a zero Time is no bound
//	After          int64     // only positions above this, in either direction
//	Reverse        bool      // newest first
//	Limit          int       // 0 means no limit
type Filter = entry.Filter

// Find returns the entry that recorded a key, whether or not it has since been
// cancelled. It fails with [ErrNotFound] or [ErrTrimmed].
func (j *Journal) Find(ctx context.Context, key string) (Entry, error) {
	return find(ctx, key, j.store.Lookup)
}

// IsCancelled reports whether the activity with a key has been cancelled, also after a trim. A key that was never
// recorded, or that was erased, is [ErrNotFound].
func (j *Journal) IsCancelled(ctx context.Context, key string) (bool, error) {
	return isCancelled(ctx, key, j.store.Lookup)
}

type lookupFunc func(ctx context.Context, key string) (segment.History, error)

func find(ctx context.Context, key string, lookup lookupFunc) (Entry, error) {
	switch h, err := lookup(ctx, key); {
	case err != nil:
		return Entry{}, err
	case h.Recorded != nil:
		return entry.Clone(h.Recorded), nil
	case h.Trimmed != nil:
		return Entry{}, writer.KeyError(key, fmt.Errorf("its entry was %w", ErrTrimmed))
	}
	return Entry{}, writer.KeyError(key, ErrNotFound)
}

func isCancelled(ctx context.Context, key string, lookup lookupFunc) (bool, error) {
	h, err := lookup(ctx, key)
	if err == nil && h.Recorded == nil && h.Trimmed == nil {
		err = writer.KeyError(key, ErrNotFound)
	}
	return err == nil && h.IsCancelled(), err
}

// Read yields the entries that match, in order of position or its reverse, and
// stops after an error. Entries recorded once it has begun are left out, and
// those erased meanwhile may be. The loop's body may use the journal freely.
//
// After a trim it yields the entries that remain, but an After among the trimmed positions is [ErrTrimmed].
func (j *Journal) Read(ctx context.Context, f Filter) iter.Seq2[Entry, error] {
	return entries(f, func(q *entry.Query, emit func(*Entry) error) error { return j.store.Scan(ctx, q, emit) })
}

// ReadBefore is [Journal.Read] for the entries below a position. With Reverse, it gives the next page of older entries.
func (j *Journal) ReadBefore(ctx context.Context, f Filter, position int64) iter.Seq2[Entry, error] {
	return entries(f, func(q *entry.Query, emit func(*Entry) error) error {
		q.Through = max(position, 1) - 1
		return j.store.Scan(ctx, q, emit)
	})
}

// ErrDiverged means that a follower has seen entries that the journal does not have, as after a restore
// from an older backup. It must start again from the beginning.
var ErrDiverged = errors.New("the journal lacks entries that were read before; it may have been restored from a backup")

// Follow yields the entries that match, in order of position, and then each new
// one as any process records it. It ends at the filter's Limit, or else with an
// error: the context's, [persist.ErrClosed], or [ErrDiverged] if the journal
// ends before the filter's After. To go on after a restart, use [Journal.Resume].
// It fails with [ErrTrimmed] rather than skip a trimmed entry, also if After is 0.
func (j *Journal) Follow(ctx context.Context, f Filter) iter.Seq2[Entry, error] {
	return entries(f, func(q *entry.Query, emit func(*Entry) error) error {
		if q.Reverse {
			return entry.BadArgument("the journal cannot be followed newest first")
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(j.store.Life, cancel)()
		err := j.follow(ctx, q, emit)
		if errors.Is(err, context.Canceled) && j.store.Life.Err() != nil {
			return persist.ErrClosed
		}
		return err
	})
}

func (j *Journal) follow(ctx context.Context, q *entry.Query, emit func(*Entry) error) error {
	readOn := func() error {
		part := *q
		part.Whole = true
		err := j.store.Scan(ctx, &part, emit)
		if err == nil && part.Through < q.After {
			return fmt.Errorf("position %d is past the last, %d: %w", q.After, part.Through, ErrDiverged)
		}
		q.After = max(q.After, part.Through)
		return err
	}
	// Start watching before the first read, so that no entry falls between the two.
	changes := j.store.DB.Watch(ctx, j.store.Class, "", persist.Version{})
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
	return cmp.Or(ctx.Err(), persist.ErrClosed)
}

// entries makes an iterator of a source of matches, and applies the filter's limit.
func entries(f Filter, source func(q *entry.Query, emit func(*Entry) error) error) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		q, err := entry.Compile(f)
		if err == nil {
			count := 0
			err = source(&q, func(e *Entry) error {
				count++
				if !yield(*e, nil) || count == f.Limit {
					return segment.ErrStop
				}
				return nil
			})
		}
		if err != nil && !errors.Is(err, segment.ErrStop) {
			yield(Entry{}, err)
		}
	}
}
