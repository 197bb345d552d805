package persist

import (
	"context"
	"iter"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/store"
)

// Query selects keys. All that is set must hold.
type Query struct {
	Class    string // "" is every class, in order
	Prefix   string
	Contains string
	Glob     string // as for [path.Match], against the whole key
	After    string // start past this key, in the direction of travel
	Before   string // stop short of this key, in the direction of travel
	Reverse  bool
	Limit    int // 0 is no limit

	// AfterClass is the class of the key After, for paging through every class. The search
	// starts in that class, and goes on with the first key of each class that follows.
	// Without it, After applies in each class, as Before always does.
	AfterClass string

	// At searches the store as it was then. That fails with [ErrCollected] unless
	// the class's retention reaches back so far, or GC has removed nothing since.
	At time.Time
}

// Search yields the newest version of each live key that matches, in byte order
// of the keys. A key that is written meanwhile appears once or not at all; for
// one moment, use [DB.FetchPrefix].
func (db *DB) Search(ctx context.Context, q Query) iter.Seq2[Version, error] {
	return func(yield func(Version, error) bool) {
		each := func(v disk.Version) bool { return yield(editedVersion(v, db.store.KnownEdit(v)), nil) }
		if err := db.store.Search(ctx, store.Query(q), false, each); err != nil {
			yield(Version{}, err)
		}
	}
}

// Classes returns the names of the classes that have a folder, in byte order.
func (db *DB) Classes(ctx context.Context) ([]string, error) { return db.store.Classes(ctx) }
