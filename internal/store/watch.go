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

// Watcher follows the changes to a range. It must be closed, and only one goroutine may read it.
type Watcher struct {
	s     *Store
	feed  *catalog.Feed
	class string

	expired         map[versionTime]bool // as far as the reader knows
	nextExpiryCheck time.Time
	// lasting holds the classes of the range's keys. It is nil unless it is known that none of those has a TTL.
	lasting    map[string]bool
	aheadOfLog bool // the reader knows of a change that the log lacks
}

// newWatcher calls start with a new watcher, to take its feed's snapshot.
func (s *Store) newWatcher(ctx context.Context, r catalog.Range, start func(context.Context, *Watcher) error) (*Watcher, error) {
	if r.Class != "" {
		if err := keys.CheckClass(r.Class); err != nil {
			return nil, err
		}
	}
	w := &Watcher{s: s, feed: s.Catalog.Subscribe(r), class: r.Class, expired: map[versionTime]bool{}}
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

// WatchPoint is the version from which a watch resumes. It may have no key.
type WatchPoint struct {
	disk.Version
	Edited      bool // the caller saw it after a person's edit
	Provisional bool
}

// Watch starts a watcher. Unless after is nil, it also returns the state of each key that has changed
// since that version was written, after a gap if there may be others. If the write is not known, it
// returns a gap and then every key's state.
func (s *Store) Watch(ctx context.Context, r catalog.Range, after *WatchPoint) (w *Watcher, missed []catalog.Change, err error) {
	w, err = s.newWatcher(ctx, r, func(ctx context.Context, w *Watcher) error {
		if after == nil {
			if err := w.feed.Snapshot(ctx, nil); err != nil {
				return err
			}
			return w.checkExpiry(ctx, func(catalog.Change) { w.aheadOfLog = true })
		}
		found, err := w.survey(ctx, resumePoint{version: &after.Version})
		if err != nil {
			return err
		}
		isEdit := func(c catalog.Change) bool { return isEditOf(c.Change, &after.Version) }
		if after.Edited && !found.edited && !slices.ContainsFunc(found.keys, isEdit) {
			found.resume = 0 // a restore may have undone the edit, and perhaps more
		}
		// A key that the log lacks leaves no trace when a person removes it.
		unlogged := after.Provisional || !s.Log.IsFirstMark(found.oldest)
		// A store that has been rolled back repeats the times of a key that is dated in the future.
		if found.resume == 0 || found.lastPurge > found.resume || unlogged || after.Time > s.Log.LastTime() {
			missed = append(missed, catalog.Gap(r.Class))
		}
		for _, c := range found.keys {
			if last := found.last[c.Key]; found.resume == 0 || last.number > found.resume || c.Unlogged {
				c.Skipped = found.resume == 0 || last.previous > found.resume || c.Unlogged && last.number > found.resume
				missed = append(missed, c)
			}
		}
		w.markProvisional(missed, false)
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
	w.noteExpired(found.keys)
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
		if err == nil && (w.feed.Unordered || slices.ContainsFunc(changes, func(c catalog.Change) bool { return c.Unsure })) {
			err = w.matchWithLog(ctx, changes)
		}
		if err == nil {
			w.markProvisional(changes, w.logQueued(ctx, changes))
		}
		return err
	})
	return changes, err
}

// matchWithLog finds in the log the changes that were found by listing, and puts them in commit
// order, so that a watch can resume from any.
func (w *Watcher) matchWithLog(ctx context.Context, changes []catalog.Change) error {
	log, err := w.s.summarizeLog(ctx, w.feed, w.class, resumePoint{})
	if err != nil {
		return err
	}
	if changes[0].Name == "" {
		changes = changes[1:]
	}
	for i, c := range changes {
		switch last, logged := log.last[c.Key]; {
		case !c.Unsure:
		case logged && last.SameState(c.Change):
			changes[i].Change, changes[i].Unlogged = last.Change, false
		case !logged && c.Tombstone() && log.lastPurge > 0:
			changes[i].Unlogged = false
		}
	}
	if !w.feed.Unordered {
		return nil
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
		if err := w.checkExpiry(ctx, w.feed.Report); err != nil {
			return nil, err
		}
	}
	changes, err := w.feed.Take(ctx)
	for i, c := range changes {
		changes[i].Expired = c.Expired || w.s.isExpiry(c)
		w.noteLasting(c.Version)
	}
	w.noteExpired(changes)
	return changes, err
}

// logQueued has a writable store log the changes by hand among some, and reports whether it has.
func (w *Watcher) logQueued(ctx context.Context, changes []catalog.Change) bool {
	return slices.ContainsFunc(changes, func(c catalog.Change) bool { return c.Queued }) && w.s.logSeenByHand(ctx) == nil
}

// markProvisional marks the changes from which a later watch could not tell what this one has
// reported. The log knows nothing of a change that it lacks, so all that follow one are marked too.
func (w *Watcher) markProvisional(changes []catalog.Change, queuedAreLogged bool) {
	for i, c := range changes {
		w.aheadOfLog = w.aheadOfLog || c.Unlogged && (!queuedAreLogged || !c.Queued || c.Expired)
		// An expiry, a removal or a return to an earlier file has the version of an older write.
		changes[i].Provisional = w.aheadOfLog || c.Kind == changelog.Noted && c.Edited == 0
	}
}
