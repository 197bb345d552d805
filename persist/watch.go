package persist

import (
	"context"
	"iter"
	"runtime"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/keys"
)

// Change is a key's new newest version, which is a tombstone if [Version.Deleted].
type Change struct {
	Version
	// Skipped says that earlier changes to the key may have been left out. With an
	// empty Key it says that whole keys may have been deleted and collected since
	// the version that the watch resumed from, or that keys have been made and
	// deleted again while the reader was over 65,536 keys behind.
	Skipped bool
}

// Watch yields the changes to the keys of a class ("" for all) that start with
// prefix, in commit order, from any process. It starts when it is called, not
// when it is first read, and can be read once. It ends with the context's error.
//
// With a non-zero after, such as the last Change that an earlier watch handled,
// it first yields the newest version of each key that has changed since.
//
// A slow reader holds up no writer: it gets each key's latest state, marked
// Skipped. A file that a person adds, edits or removes is a change too.
func (db *DB) Watch(ctx context.Context, class, prefix string, after Version) iter.Seq2[Change, error] {
	feed, changes, err := db.subscribe(ctx, catalog.Range{Class: class, Prefix: prefix}, after)
	if err != nil {
		return func(yield func(Change, error) bool) { yield(Change{}, err) }
	}
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(ctx, feed.Close)
	end := func() {
		stop()
		cancel()
		feed.Close()
	}
	// A watch that is dropped unread would otherwise gather changes until ctx ends.
	reachable := new(feed)
	runtime.AddCleanup(reachable, func(end func()) { end() }, end)
	return func(yield func(Change, error) bool) {
		defer runtime.KeepAlive(reachable)
		defer end()
		for {
			for _, change := range changes {
				if !yield(Change{versionOf(change.Version), change.Skipped}, nil) {
					return
				}
			}
			err := db.patiently(ctx, func(ctx context.Context) (err error) {
				for changes = nil; len(changes) == 0 && err == nil; {
					changes, err = feed.Take(ctx)
					if len(changes) == 0 && err == nil {
						feed.Wait(ctx)
						err = ctx.Err()
					}
				}
				return err
			})
			if err != nil {
				yield(Change{}, err)
				return
			}
		}
	}
}

func (db *DB) subscribe(ctx context.Context, r catalog.Range, after Version) (feed *catalog.Feed, missed []catalog.Change, err error) {
	if r.Class != "" {
		if err := keys.CheckClass(r.Class); err != nil {
			return nil, nil, err
		}
	}
	if err := db.enter(ctx); err != nil {
		return nil, nil, err
	}
	defer db.leave()

	since := nanos(after.Time)
	var resume func([]disk.Version)
	if !after.IsZero() {
		resume = func(versions []disk.Version) {
			if n := len(versions) - 1; versions[n].Time > since {
				missed = append(missed, catalog.Change{Version: versions[n], Skipped: n > 0 && versions[n-1].Time > since})
			}
		}
	}
	feed = db.catalog.Subscribe(r)
	err = feed.Snapshot(ctx, resume)
	if err == nil && resume != nil {
		missed, err = db.admitGaps(r.Class, since, missed)
	}
	if err != nil {
		feed.Close()
	}
	return feed, missed, err
}

// admitGaps orders the changes since a time, and marks what GC may have hidden.
func (db *DB) admitGaps(class string, since int64, changes []catalog.Change) ([]catalog.Change, error) {
	catalog.SortChanges(changes)
	policy, err := db.settings.Of(class)
	if err != nil || db.historyIntact(policy, disk.Version{}, 0, since) {
		return changes, err
	}
	collected, forgotten := db.log.Horizons()
	for i := range changes {
		changes[i].Skipped = changes[i].Skipped || since < collected
	}
	if since < forgotten {
		changes = append([]catalog.Change{catalog.Gap(class)}, changes...)
	}
	return changes, nil
}
