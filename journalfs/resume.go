package journalfs

import (
	"context"
	"fmt"
	"iter"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
)

// Resume is [Journal.Follow] from after the last entry that a follower has handled, in place of the
// filter's After. A journal that is restored from an older backup gives its positions to other entries,
// which a position alone cannot show. Resume fails with [ErrDiverged] unless that entry is still in its
// place, or has been erased or trimmed. It needs the entry's Position, Key and RecordedAt; a zero Entry follows from the start.
func (j *Journal) Resume(ctx context.Context, last Entry, f Filter) iter.Seq2[Entry, error] {
	f.After = last.Position
	return func(yield func(Entry, error) bool) {
		if err := j.checkInPlace(ctx, last); err != nil {
			yield(Entry{}, err)
			return
		}
		j.Follow(ctx, f)(yield)
	}
}

func (j *Journal) checkInPlace(ctx context.Context, last Entry) error {
	if last.Position == 0 {
		return nil
	}
	return j.store.WithView(ctx, func(v *segment.View) error {
		h, err := v.Lookup(ctx, last.Key)
		same := func(e *entry.Entry) bool {
			return e != nil && e.Position == last.Position && e.RecordedAt.Equal(last.RecordedAt)
		}
		trimmed := h.Trimmed != nil && last.Position <= v.Trimmed.Through
		if err != nil || same(h.Recorded) || same(h.Cancelled) || trimmed || v.Digests.Has(segment.ErasedEntry, last.Key) {
			return err
		}
		return fmt.Errorf("position %d holds another entry, or none: %w", last.Position, ErrDiverged)
	})
}
