package store

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/changelog"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/wal"
)

// Cursor is a point in commit order, and a digest of what a reader knew there. Its size is fixed.
type Cursor struct {
	wal.Cursor
	Digest digest
	// Reversible is the earliest position at which any key that may have an older file last changed,
	// or 0 if the log lacks one. While the log reaches back to it, it shows every key's return to such a file.
	Reversible uint64
	Expired    expiries
}

// ChangeSet has the meanings of persist.ChangeSet.
type ChangeSet struct {
	Changes  []changelog.Change
	Cursor   Cursor
	CaughtUp bool
}

// ChangeStream reads a range's changes from the log, in rounds. Each round goes up to the position
// of a feed, and ends with the changes that the feed has found and the log lacks.
type ChangeStream struct {
	watcher *Watcher
	reader  *wal.ChangeReader
	// These are for the cursor after the sets that are ready.
	reversible uint64
	expired    expiries
	resumed    *survey // until the first round after a cursor is over

	replica  *replica    // after the sets that are ready
	notice   []ChangeSet // to come first, once the cursor has proved valid
	ready    []ChangeSet
	unlogged map[disk.Key]catalog.Change // of this round
	reading  bool                        // the round is not over
	caughtUp Cursor                      // of the last set that had caught up
}

// Changes starts a stream, which must be closed. With the zero cursor, its first set is the present state.
func (s *Store) Changes(ctx context.Context, r catalog.Range, after Cursor) (*ChangeStream, error) {
	stream := &ChangeStream{unlogged: map[disk.Key]catalog.Change{}, reading: true}
	_, err := s.newWatcher(ctx, r, func(ctx context.Context, w *Watcher) error {
		var from resumePoint
		if after != (Cursor{}) {
			from.mark = &after.Mark
		}
		found, err := w.survey(ctx, from)
		if err != nil {
			return err
		}
		stream.watcher, stream.replica = w, newReplica(found)
		if from.mark != nil {
			stream.reversible, stream.expired, stream.resumed = after.Reversible, after.Expired, &found
			// The notice of a purge will do, if it is for the whole range.
			if !stream.replica.reconcile(after, found) && (!found.purged || r.Class == "") {
				stream.notice = []ChangeSet{{Changes: []changelog.Change{catalog.Gap(r.Class).Change}, Cursor: stream.cursor(after.Cursor)}}
			}
			stream.reader = s.Log.ChangesAfter(after.Cursor)
			stream.setUnlogged(found.keys, false)
			return stream.findRevived(ctx, found)
		}
		if err := stream.noteExpiries(ctx, slices.Values(found.keys)); err != nil {
			return err
		}
		var state ChangeSet
		for _, c := range found.keys {
			if c.Live() {
				state.Changes = append(state.Changes, c.Change)
			}
		}
		stream.reversible = found.reversible()
		state.Cursor = stream.cursor(found.reader.Cursor)
		stream.reader, stream.ready = found.reader, []ChangeSet{state}
		return nil
	})
	return stream, err
}

func (c *ChangeStream) cursor(at wal.Cursor) Cursor {
	return Cursor{at, c.replica.digest, c.reversible, c.expired}
}

// Close ends the stream.
func (c *ChangeStream) Close() { c.watcher.Close() }

// Next returns the next set. Once the stream has caught up, it waits for more.
func (c *ChangeStream) Next(ctx context.Context) (set ChangeSet, err error) {
	err = c.watcher.s.WhileOpenCancelable(ctx, func(ctx context.Context) (err error) {
		for len(c.ready) == 0 && err == nil {
			if c.reading {
				err = c.read(ctx)
			} else {
				err = c.beginRound(ctx)
			}
			err = cmp.Or(err, ctx.Err())
		}
		if err == nil {
			set, c.ready = c.ready[0], c.ready[1:]
		}
		return err
	})
	return set, err
}

// beginRound waits until the log has moved on, or the feed has changes.
func (c *ChangeStream) beginRound(ctx context.Context) error {
	w := c.watcher
	for pos := w.feed.Pos; ctx.Err() == nil; w.feed.Wait(ctx) {
		changes, err := w.take(ctx)
		if err != nil {
			return err
		}
		// What this process logs comes in the next round.
		c.setUnlogged(changes, w.logQueued(ctx, changes))
		if w.feed.Pos != pos || len(c.unlogged) > 0 {
			c.reading = true
			break
		}
	}
	return nil
}

// setUnlogged keeps each key's last change, if the log lacks it.
func (c *ChangeStream) setUnlogged(changes []catalog.Change, skipQueued bool) {
	for _, change := range changes {
		if change.Unlogged && (!skipQueued || !change.Queued || change.Expired) {
			c.unlogged[change.Key] = change
		} else {
			delete(c.unlogged, change.Key)
		}
	}
}

// read takes the round one step further.
func (c *ChangeStream) read(ctx context.Context) error {
	w := c.watcher
	batches, more, err := c.reader.Next(w.feed.Pos)
	if err != nil {
		return err
	}
	if len(batches) > 0 || !more {
		c.ready, c.notice = append(c.ready, c.notice...), nil
	}
	for _, batch := range batches {
		changes := slices.DeleteFunc(batch.Changes, func(change changelog.Change) bool { return !inRange(change, w.feed, w.class) })
		for _, change := range changes {
			c.replica.set(change.Key, loggedState(change))
			// A feed that has missed records takes what it then finds for changes by hand.
			if found, ok := c.unlogged[change.Key]; ok {
				found.Unlogged = !found.SameState(change) || !w.feed.Unordered
				c.unlogged[change.Key] = found
			}
		}
		if len(changes) > 0 {
			c.reversible = min(c.reversible, batch.Pos)
			c.ready = append(c.ready, ChangeSet{Changes: changes, Cursor: c.cursor(wal.Cursor{History: c.reader.History, Mark: batch.Mark})})
		}
	}
	c.reading = more
	if more {
		return nil
	}
	return c.endRound(ctx)
}

func (c *ChangeStream) endRound(ctx context.Context) error {
	if found := c.resumed; found != nil {
		c.resumed, c.expired = nil, expiries{} // this round reports every such key again
		if c.reversible <= found.oldest.Pos {
			c.reversible = found.reversible()
		}
	}
	var changes []changelog.Change
	for _, change := range c.unlogged {
		if change.Unlogged {
			changes = append(changes, change.Change)
			c.replica.applyUnlogged(change)
		}
	}
	if err := c.noteExpiries(ctx, maps.Values(c.unlogged)); err != nil {
		return err
	}
	clear(c.unlogged)
	cursor := c.cursor(c.reader.Cursor)
	if len(changes) > 0 {
		slices.SortFunc(changes, func(a, b changelog.Change) int {
			return cmp.Or(cmp.Compare(a.Class, b.Class), cmp.Compare(a.Name, b.Name))
		})
		c.ready = append(c.ready, ChangeSet{Changes: changes, Cursor: cursor})
	}
	if len(changes) > 0 || cursor != c.caughtUp {
		c.ready, c.caughtUp = append(c.ready, ChangeSet{Cursor: cursor, CaughtUp: true}), cursor
	}
	return nil
}
