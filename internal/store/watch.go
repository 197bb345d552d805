package store

import (
	"context"
	"time"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/keys"
)

// Subscribe starts a feed of changes, which must be closed. With a non-zero after, it
// also returns the newest version of each key that has changed since then.
func (s *Store) Subscribe(ctx context.Context, r catalog.Range, after time.Time) (feed *catalog.Feed, missed []catalog.Change, err error) {
	if r.Class != "" {
		if err := keys.CheckClass(r.Class); err != nil {
			return nil, nil, err
		}
	}
	if err := s.enter(ctx); err != nil {
		return nil, nil, err
	}
	defer s.leave()

	since := Nanos(after)
	var resume func([]disk.Version)
	if !after.IsZero() {
		resume = func(versions []disk.Version) {
			if n := len(versions) - 1; versions[n].Time > since {
				missed = append(missed, catalog.Change{Version: versions[n], Skipped: n > 0 && versions[n-1].Time > since})
			}
		}
	}
	feed = s.Catalog.Subscribe(r)
	err = feed.Snapshot(ctx, resume)
	if err == nil && resume != nil {
		missed, err = s.markGaps(r.Class, since, missed)
	}
	if err != nil {
		feed.Close()
	}
	return feed, missed, err
}

// markGaps orders the changes since a time, and marks what GC may have hidden.
func (s *Store) markGaps(class string, since int64, changes []catalog.Change) ([]catalog.Change, error) {
	catalog.SortChanges(changes)
	policy, err := s.Settings.Of(class)
	if err != nil || s.historyIntact(policy, disk.Version{}, 0, since) {
		return changes, err
	}
	gcHorizon, deleteHorizon := s.Log.Horizons()
	for i := range changes {
		changes[i].Skipped = changes[i].Skipped || since < gcHorizon
	}
	if since < deleteHorizon {
		changes = append([]catalog.Change{catalog.Gap(class)}, changes...)
	}
	return changes, nil
}

// NextChanges waits until a feed has changes, and returns them.
func (s *Store) NextChanges(ctx context.Context, feed *catalog.Feed) (changes []catalog.Change, err error) {
	err = s.WhileOpenCancelable(ctx, func(ctx context.Context) (err error) {
		for ; err == nil; err = ctx.Err() {
			changes, err = feed.Take(ctx)
			if len(changes) > 0 || err != nil {
				break
			}
			feed.Wait(ctx)
		}
		return err
	})
	return changes, err
}
