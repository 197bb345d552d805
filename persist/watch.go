package persist

import (
	"context"
	"iter"
	"runtime"

	"github.com/fsjournal/fsjournal/internal/catalog"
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
	feed, changes, err := db.store.Subscribe(ctx, catalog.Range{Class: class, Prefix: prefix}, after.Time)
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
			if changes, err = db.store.NextChanges(ctx, feed); err != nil {
				yield(Change{}, err)
				return
			}
		}
	}
}
