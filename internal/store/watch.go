package store

import (
	"context"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/changelog"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/keys"
)

const expiryCheckEvery = 500 * time.Millisecond

// Watcher follows the changes to a range. It must be closed, and only one goroutine may read it.
type Watcher struct {
	s     *Store
	feed  *catalog.Feed
	class string

	expired         map[versionTime]bool // at the last check
	nextExpiryCheck time.Time
}

type versionTime struct {
	disk.Key
	time int64
}

// newWatcher calls start with a new watcher, to take its feed's snapshot.
func (s *Store) newWatcher(ctx context.Context, r catalog.Range, start func(context.Context, *Watcher) error) (*Watcher, error) {
	if r.Class != "" {
		if err := keys.CheckClass(r.Class); err != nil {
			return nil, err
		}
	}
	w := &Watcher{s: s, feed: s.Catalog.Subscribe(r), class: r.Class}
	err := s.WhileOpenCancelable(ctx, func(ctx context.Context) error {
		w.feed.WatchFolders()
		return start(ctx, w)
	})
	if err != nil {
		w.Close()
	}
	return w, err
}

// Close ends the watcher.
func (w *Watcher) Close() { w.feed.Close() }

// Watch starts a watcher. Unless after is nil, it also returns the state of each key that has changed
// since that version was written. If that is not known, it returns a gap and then every key's state.
// edited says that the caller saw the version after a person's edit.
func (s *Store) Watch(ctx context.Context, r catalog.Range, after *disk.Version, edited bool) (w *Watcher, missed []catalog.Change, err error) {
	w, err = s.newWatcher(ctx, r, func(ctx context.Context, w *Watcher) error {
		if after == nil {
			if err := w.feed.Snapshot(ctx, nil); err != nil {
				return err
			}
			return w.checkExpiry(func(disk.Version) {})
		}
		found, err := w.survey(ctx, resumePoint{version: after})
		if err != nil {
			return err
		}
		isEdit := func(c catalog.Change) bool { return isEditOf(c.Change, after) }
		if edited && !found.edited && !slices.ContainsFunc(found.keys, isEdit) {
			found.resume = 0 // a restore may have undone the edit, and perhaps more
		}
		if found.resume == 0 || found.lastPurge > found.resume {
			missed = append(missed, catalog.Gap(r.Class))
		}
		for _, c := range found.keys {
			if last := found.last[c.Key]; found.resume == 0 || last.number > found.resume || c.Unlogged {
				c.Skipped = found.resume == 0 || last.previous > found.resume || c.Unlogged && last.number > found.resume
				missed = append(missed, c)
			}
		}
		return nil
	})
	return w, missed, err
}

// isEditOf reports whether a change is an edit of a version, which may have no key.
func isEditOf(c changelog.Change, v *disk.Version) bool {
	return v != nil && c.Edited != 0 && c.Time == v.Time && (v.Name == "" || c.Key == v.Key)
}

// survey starts the feed with a [Store.survey], whose expired keys are not reported again.
func (w *Watcher) survey(ctx context.Context, from resumePoint) (survey, error) {
	found, err := w.s.survey(ctx, w.feed, w.class, from)
	w.expired = map[versionTime]bool{}
	for _, c := range found.keys {
		if c.Expired {
			w.expired[versionTime{c.Key, c.Time}] = true
		}
	}
	return found, err
}

// Next waits until there are changes, and returns them in commit order.
func (w *Watcher) Next(ctx context.Context) (changes []catalog.Change, err error) {
	err = w.s.WhileOpenCancelable(ctx, func(ctx context.Context) (err error) {
		for ; err == nil; err = ctx.Err() {
			changes, err = w.take(ctx)
			if len(changes) > 0 || err != nil {
				break
			}
			w.feed.Wait(ctx)
		}
		if err == nil && w.feed.Unordered {
			err = w.order(ctx, changes)
		}
		return err
	})
	return changes, err
}

// order puts changes that were found by listing in commit order, so that a watch can resume from any.
func (w *Watcher) order(ctx context.Context, changes []catalog.Change) error {
	log, err := w.s.summarizeLog(ctx, w.feed, w.class, resumePoint{})
	if err != nil {
		return err
	}
	if changes[0].Name == "" {
		changes = changes[1:]
	}
	log.sort(changes, func(c catalog.Change) bool {
		last, logged := log.last[c.Key]
		return logged && !last.SameState(c.Change)
	})
	return nil
}

// take returns the feed's changes without waiting.
func (w *Watcher) take(ctx context.Context) ([]catalog.Change, error) {
	if time.Now().After(w.nextExpiryCheck) {
		if err := w.checkExpiry(w.feed.Expire); err != nil {
			return nil, err
		}
	}
	changes, err := w.feed.Take(ctx)
	for i, c := range changes {
		changes[i].Expired = c.Expired || w.s.isExpiry(c)
	}
	return changes, err
}

// checkExpiry calls report for the versions that have expired since the last check. Where this
// process runs GC, that logs them instead.
func (w *Watcher) checkExpiry(report func(disk.Version)) error {
	if !w.s.ReadOnly && !w.s.NoGC {
		return nil
	}
	began, expired := time.Now(), map[versionTime]bool{}
	for _, v := range slices.DeleteFunc(w.feed.Newest(), disk.Version.Tombstone) {
		live, err := w.s.Live(v)
		if err != nil {
			return err
		}
		if live {
			continue
		}
		id := versionTime{v.Key, v.Time}
		expired[id] = true
		if !w.expired[id] {
			report(v)
		}
	}
	w.expired, w.nextExpiryCheck = expired, time.Now().Add(max(expiryCheckEvery, 50*time.Since(began)))
	return nil
}
