package persist

import (
	"context"
	"iter"
	"math"
	"runtime"
	"time"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/changelog"
	"github.com/fsjournal/fsjournal/internal/store"
)

// Change is a key's new newest version, which is a tombstone if [Version.Deleted]. A key
// that expires, or whose file a person removes, gets a tombstone that names no file.
//
// A Change with an empty Key is a notice that changes to its Class ("" for any) are
// missing: keys were purged, a watch could not resume, or keys came and went while a watcher
// was over 65,536 keys behind. Whoever keeps a copy of the keys should compare it with the store.
type Change struct {
	Version
	// Skipped says that earlier changes to the key may have been left out. It is set in a notice.
	Skipped bool
	// Expired says that the key is gone because its TTL or its class's expiry ran out.
	Expired bool
}

// noticeTime is the time of a notice's version. A watch that resumes from it gets every key's state.
var noticeTime = time.Unix(0, 0).UTC()

func changeOf(c changelog.Change, skipped bool) Change {
	if c.Name == "" {
		return Change{Version: Version{Class: c.Class, Time: noticeTime}, Skipped: true}
	}
	return Change{editedVersion(c.Version, c.Edited), skipped, c.Expired}
}

// Watch yields the changes to the keys of a class ("" for all) that start with
// prefix, in commit order, from any process. It starts when it is called, not
// when it is first read, and can be read once. It ends with the context's error.
//
// With a non-zero after, such as the last Change that an earlier watch handled,
// it first yields the newest version of each key that has changed since that was
// written. It may repeat changes, but skips none. If it cannot find that write, as
// after a restore, it yields a notice and then the state of every key. It also begins with a notice if
// after is provisional, or if the store has had keys that its change log lacks: a person may have removed one.
//
// A slow reader holds up no writer: it gets each key's latest state, marked
// Skipped. An expiry, and a file that a person adds, edits or removes, are changes too.
// For every single change, and for a position that is exact, use [DB.Changes].
func (db *DB) Watch(ctx context.Context, class, prefix string, after Version) iter.Seq2[Change, error] {
	var from *store.WatchPoint
	if !after.IsZero() {
		from = &store.WatchPoint{Version: after.file(), Edited: !after.Edited.IsZero(), Provisional: after.Provisional}
	}
	if after.Time.Equal(noticeTime) {
		from.Time = math.MinInt64 // no write has it, whatever the clock said
	}
	feed, changes, err := db.store.Watch(ctx, catalog.Range{Class: class, Prefix: prefix}, from)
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
				next := changeOf(change.Change, change.Skipped)
				next.Provisional = change.Provisional && change.Name != ""
				if !yield(next, nil) {
					return
				}
			}
			if changes, err = feed.Next(ctx); err != nil {
				yield(Change{}, err)
				return
			}
		}
	}
}
