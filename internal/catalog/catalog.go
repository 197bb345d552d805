// Package catalog is one process's memory of which versions exist.
//
// It lists a folder on first use and then follows the commit log, so it shows
// every write as soon as that has returned anywhere, and never a part of a
// batch. Changes by hand reach it through a watcher. Where there is none, what
// it knows of a folder expires after a second.
package catalog

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/internal/wal"
)

// ErrStale means that a folder must be loaded again.
var ErrStale = errors.New("the catalog has lost track of a folder")

// Garbage hears of work for GC. It is called under the catalog's lock.
type Garbage interface {
	// Note says that a key has changed. A sole version is known to be a value
	// that supersedes nothing.
	Note(k disk.Key, sole bool)
	// Gone says that a key has no version left.
	Gone(k disk.Key)
	// Lost says that any key may have.
	Lost()
}

// Catalog is safe for concurrent use.
type Catalog struct {
	dir     *disk.Dir
	log     *wal.Log
	started time.Time
	values  cache
	reads   atomic.Int32 // into the cache, until busy
	busy    atomic.Bool
	pos     atomic.Uint64 // the log position that the folders reflect

	mu      sync.RWMutex
	root    *folder
	ahead   lookahead
	garbage Garbage // may be nil
	feeds   []*Feed
	watcher vfs.Watcher // nil until one is needed, and where there can be none
	watched map[string]*folder
	retry   moment // when to try for a watcher again

	sparse []*folder // to rebuild once the lock is released

	hints   *hintQueue
	onYield func() // lets tests act while long work has let go of the lock
}

// lookahead is the log past the catalog's position. Conditions must count these
// versions, and readers must not see them though their files may exist.
type lookahead struct {
	to          wal.Pos
	lostRecords uint64
	records     []aheadRecord
	byKey       map[disk.Key][]disk.Version
	removed     int // from byKey
}

type aheadRecord struct {
	end      wal.Pos
	versions []disk.Version
}

// New returns an empty catalog that caches up to cacheSize bytes of values.
func New(d *disk.Dir, log *wal.Log, cacheSize int64) (*Catalog, error) {
	c := &Catalog{dir: d, log: log, started: time.Now(), values: cache{limit: cacheSize}, watched: map[string]*folder{}}
	c.root = &folder{path: d.Root}
	pos, err := log.Applied()
	c.restartAt(pos)
	return c, err
}

// ReportTo names who hears of garbage. Call it before any other use.
func (c *Catalog) ReportTo(g Garbage) { c.garbage = g }

// moment is a reading of the monotonic clock.
type moment time.Duration

const (
	forever moment = 1<<63 - 1
	trust          = moment(time.Second) // how long an unwatched fact holds
)

func (c *Catalog) now() moment { return moment(time.Since(c.started)) + 1 }

func (c *Catalog) restartAt(pos wal.Pos) {
	c.pos.Store(uint64(pos))
	c.ahead = lookahead{to: pos, lostRecords: c.log.LostRecords(), byKey: map[disk.Key][]disk.Version{}}
}

// Follow brings the catalog up to date with the log. When it already is, that
// takes no lock and no system call.
func (c *Catalog) Follow() error {
	applied, err := c.log.Applied()
	if err != nil || uint64(applied) == c.pos.Load() {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.advance()
}

func (c *Catalog) advance() error {
	applied, err := c.log.Applied()
	if err == nil && uint64(applied) < c.pos.Load() {
		err = wal.ErrUnreadable // an older copy of the store has been put over this one
	} else if err == nil {
		err = c.readAhead(applied)
	}
	if errors.Is(err, wal.ErrUnreadable) {
		c.lose()
		c.restartAt(applied)
		return nil
	}
	if err != nil {
		return err
	}
	done := 0
	for ; done < len(c.ahead.records) && c.ahead.records[done].end <= applied; done++ {
		for _, v := range c.ahead.records[done].versions {
			if rest := c.ahead.byKey[v.Key][1:]; len(rest) > 0 {
				c.ahead.byKey[v.Key] = rest
			} else {
				delete(c.ahead.byKey, v.Key)
				c.ahead.removed++
			}
			c.logged(v)
		}
	}
	c.ahead.records = slices.Delete(c.ahead.records, 0, done)
	if c.ahead.removed > stepsPerHold && mostlyFree(c.ahead.removed, len(c.ahead.byKey)) {
		c.ahead.byKey, c.ahead.removed = maps.Collect(maps.All(c.ahead.byKey)), 0
		c.ahead.records = append([]aheadRecord(nil), c.ahead.records...)
	}
	c.pos.Store(uint64(applied))
	return nil
}

func (c *Catalog) readAhead(to wal.Pos) error {
	if c.ahead.lostRecords != c.log.LostRecords() {
		c.restartAt(wal.Pos(c.pos.Load()))
	}
	err := c.log.Read(c.ahead.to, to, func(r wal.Record) error {
		versions := make([]disk.Version, len(r.Ops))
		for i, op := range r.Ops {
			versions[i] = op.Version
			if earlier := c.ahead.byKey[op.Key]; earlier != nil {
				c.ahead.byKey[op.Key] = append(earlier, op.Version)
			} else {
				c.ahead.byKey[op.Key] = versions[i : i+1 : i+1]
			}
		}
		c.ahead.records, c.ahead.to = append(c.ahead.records, aheadRecord{r.End, versions}), r.End
		return nil
	})
	if err == nil {
		c.ahead.to = max(c.ahead.to, to)
	}
	return err
}

// advanceAndLookAhead also learns of every logged version that may have a file.
func (c *Catalog) advanceAndLookAhead() error {
	if err := c.advance(); err != nil {
		return err
	}
	flushed, err := c.log.Flushed()
	if err != nil {
		return err
	}
	err = c.readAhead(flushed)
	if errors.Is(err, wal.ErrUnreadable) {
		if applied, _ := c.log.Applied(); uint64(applied) != c.pos.Load() {
			return c.advanceAndLookAhead() // the log moved on between the two reads
		}
	}
	return err
}

// lose gives up all that the catalog knows, having missed some changes.
func (c *Catalog) lose() {
	c.invalidate(c.root)
	for _, feed := range c.feeds {
		feed.lost = true
		feed.wake()
	}
	if c.garbage != nil {
		c.garbage.Lost()
	}
}

// logged takes in a version that the log has made visible.
func (c *Catalog) logged(v disk.Version) {
	// A feed needs the folders that it covers, to tell later what is news in them.
	covered := slices.ContainsFunc(c.feeds, func(feed *Feed) bool { return feed.keys.holds(v.Key) })
	sole := false
	if f := c.reach(v.Folder(), covered); f != nil {
		if f.listing != nil {
			f.listing.logged = append(f.listing.logged, v)
		}
		if f.entries != nil {
			sole = !f.add(v.Leaf(), stampOf(v)).garbage()
			f.added++
		}
	}
	c.publish(Change{Version: v, created: sole})
	if c.garbage != nil {
		c.garbage.Note(v.Key, sole)
	}
}

// reach returns a folder's node, if it has one or is to be given one, and tells
// the folders on the way that it exists.
func (c *Catalog) reach(id disk.Folder, create bool) *folder {
	if id.Class == "" {
		return c.root
	}
	parentID, segment := id.Parent()
	parent := c.reach(parentID, create)
	if parent == nil {
		return nil
	}
	parent.addSubfolder(segment)
	f := parent.children[segment]
	if create {
		f = c.node(id)
		if f.entries == nil {
			f.entries = map[string]*entry{}
		}
	}
	return f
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

// node returns a folder's node, making it if need be.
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

// Close stops the watcher.
func (c *Catalog) Close() error {
	c.mu.Lock()
	watcher := c.watcher
	c.watcher, c.retry = nil, forever
	c.mu.Unlock()
	if watcher == nil {
		return nil
	}
	defer c.hints.stop()
	return watcher.Close()
}
