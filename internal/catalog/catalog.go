// Package catalog is one process's in-memory index of the versions in a store, with a cache of their
// values.
//
// It lists a folder on first use and then follows the commit log. So it shows every write once that
// has returned in any process, and never shows part of a batch. It learns of changes made by hand from
// inotify events; where it cannot watch a folder, the listing expires after a second. If it misses log
// records or events, it lists its folders again. The names of a large folder stay on disk, in a
// [listing.Listing].
package catalog

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/listing"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/internal/wal"
)

// ErrStale means that a folder's listing has expired, and must be loaded again.
var ErrStale = errors.New("the catalog has lost track of a folder")

// Garbage is told which keys may have work for GC. It may be called under the catalog's lock.
type Garbage interface {
	// Note reports that a key has changed. If sole is true, the key has one version, which is not a
	// tombstone.
	Note(k disk.Key, sole bool)
	// Gone reports that a key has no version left.
	Gone(k disk.Key)
	// Lost reports that changes were missed, so any key may have garbage.
	Lost()
}

// Catalog is safe for concurrent use.
type Catalog struct {
	dir      *disk.Dir
	log      *wal.Log
	listings *listing.Set
	started  time.Time
	values   cache
	reads    atomic.Int32 // files read into the cache, counted up to busyReads
	busy     atomic.Bool
	tails    atomic.Int32  // the number that are open
	pos      atomic.Uint64 // the log position that the folders reflect

	longerExpiries atomic.Uint64 // the shared page's count, when the folders were last marked stale for it

	mu             sync.RWMutex
	root           *folder
	ahead          lookahead
	deferred       []wal.PendingVersion // those whose round's outcome is not known yet
	skips          uint32               // counts the times that log records were missed
	garbage        Garbage              // may be nil
	feeds          []*subscription
	lastLink       *link // the end of the list that tails read
	byHand         byHandQueue
	watcher        vfs.Watcher // nil until one is needed, and where there can be none
	watched        map[string]*folder
	watches        uint64   // counts the times that a folder has begun to be watched
	nextWatcherTry monoTime // when to try for a watcher again

	large  map[*folder]struct{} // every folder with stored names, and some that had them
	sparse []*folder            // to rebuild once the lock is released

	fsEvents *eventQueue
	onYield  func() // lets tests act while a pacer has released the lock
}

// lookahead holds the log records past the catalog's position. Conditional writes must count these
// versions. Readers must not see them yet, although their files may exist.
type lookahead struct {
	to          wal.Pos
	lostRecords uint64
	records     []aheadRecord
	byKey       map[disk.Key][]disk.Version
	removed     int // keys deleted from byKey since it was allocated
}

type aheadRecord struct {
	end      wal.Pos
	versions []disk.Version
	deferred []bool // for each version; nil if none is
	notes    []wal.Note
}

// New returns an empty catalog that caches up to cacheSize bytes of values.
func New(d *disk.Dir, log *wal.Log, listings *listing.Set, cacheSize int64) (*Catalog, error) {
	c := &Catalog{dir: d, log: log, listings: listings, started: time.Now(), values: cache{limit: cacheSize}, watched: map[string]*folder{}, large: map[*folder]struct{}{}, lastLink: new(link)}
	c.root = &folder{path: d.Root}
	pos, err := log.Applied()
	c.restartAt(pos)
	return c, err
}

// ReportTo sets the receiver of garbage reports. Call it before any other method.
func (c *Catalog) ReportTo(g Garbage) { c.garbage = g }

// lostGarbage tells GC that changes were missed.
func (c *Catalog) lostGarbage() {
	if c.garbage != nil {
		c.garbage.Lost()
	}
}

func (c *Catalog) now() monoTime { return monoTime(time.Since(c.started)) + 1 }

func (c *Catalog) restartAt(pos wal.Pos) {
	c.pos.Store(uint64(pos))
	c.ahead = lookahead{to: pos, lostRecords: c.log.LostRecords(), byKey: map[disk.Key][]disk.Version{}}
}

// find returns a folder's node, or nil.
func (c *Catalog) find(id disk.Folder) *folder {
	if id.Class == "" {
		return c.root
	}
	f := c.root.children[id.Class]
	for rest := id.Prefix; f != nil && rest != ""; {
		var segment string
		segment, rest, _ = strings.Cut(rest, "/")
		f = f.children[segment]
	}
	return f
}

// node returns a folder's node, creating it if needed.
func (c *Catalog) node(id disk.Folder) *folder {
	if f := c.find(id); f != nil {
		return f
	}
	id = disk.Folder{Class: strings.Clone(id.Class), Prefix: strings.Clone(id.Prefix)}
	parentID, segment := id.Parent()
	f := &folder{id: id, parent: c.node(parentID), path: c.dir.FolderPath(id)}
	if f.parent.children == nil {
		f.parent.children = map[string]*folder{}
	}
	f.parent.children[segment] = f
	return f
}

// inFeed reports whether a feed's range covers a folder. If started is true, only started feeds count.
func (c *Catalog) inFeed(id disk.Folder, started bool) bool {
	return slices.ContainsFunc(c.feeds, func(feed *subscription) bool { return (feed.started || !started) && feed.keys.visits(id) })
}
