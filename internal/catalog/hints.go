package catalog

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
)

const (
	// maxWatched leaves other programs a share of the user's watches.
	maxWatched = 4096
	maxHints   = 1 << 17
	hintDelay  = 20 * time.Millisecond
)

// haveWatcher starts the watcher if it can. Closing one takes milliseconds, so
// callers wait until something would otherwise expire, or the process is busy.
func (c *Catalog) haveWatcher() bool {
	if c.watcher != nil || c.now() < c.retry {
		return c.watcher != nil
	}
	c.retry = c.now() + 60*trust
	hints := &hintQueue{meta: c.dir.MetaPath() + string(filepath.Separator), ready: make(chan struct{}, 1), quit: make(chan struct{})}
	watcher, err := c.dir.FS.NewWatcher(hints.add)
	if err != nil {
		return false // expiry stands in for it
	}
	c.watcher, c.hints = watcher, hints
	hints.running.Go(func() { hints.run(c.takeHints) })
	return true
}

// busyReads is how many files a process reads into its cache before it is taken
// for one that will go on reading.
const busyReads = 256

// noteRead has a busy process's folders watched from their next use, so that the
// values that it is about to cache do not all expire after a second.
func (c *Catalog) noteRead() {
	if c.busy.Load() || c.reads.Add(1) < busyReads {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.busy.Swap(true) && c.retry == 0 {
		c.root.expire()
	}
}

func (c *Catalog) isWatched(f *folder) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return f.watched
}

// watch reports whether it has begun to watch the folder.
func (c *Catalog) watch(f *folder) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f.watched || f.parent != nil && !f.parent.watched || len(c.watched) >= maxWatched ||
		c.watcher == nil && c.now() < trust && !c.busy.Load() || !c.haveWatcher() || c.watcher.Add(f.path) != nil {
		return false
	}
	f.watched, c.watched[f.path] = true, f
	return true
}

func (c *Catalog) unwatch(f *folder) {
	if f.watched && c.watcher != nil {
		_ = c.watcher.Remove(f.path) // a removed folder's watch has ended by itself
	}
	f.watched = false
	delete(c.watched, f.path)
}

// hintQueue hands events over in batches. Most are echoes of the store's own
// writes, and should cost those little.
type hintQueue struct {
	meta    string // starts the paths of the log's files
	ready   chan struct{}
	quit    chan struct{}
	running sync.WaitGroup

	mu     sync.Mutex
	events []vfs.Event
	feeds  []*Feed // to wake when the log is written
}

func (q *hintQueue) add(e vfs.Event) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if strings.HasPrefix(e.Path, q.meta) {
		for _, feed := range q.feeds {
			feed.wake()
		}
		return
	}
	if len(q.events) == maxHints {
		q.events = []vfs.Event{{Op: vfs.Lost}}
	}
	q.events = append(q.events, e)
	if len(q.events) == 1 {
		signal(q.ready)
	}
}

func signal(ch chan struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

func (q *hintQueue) run(take func([]vfs.Event)) {
	for {
		select {
		case <-q.quit:
			return
		case <-q.ready:
		}
		select {
		case <-q.quit:
			return
		case <-time.After(hintDelay):
		}
		q.mu.Lock()
		events := q.events
		q.events = nil
		q.mu.Unlock()
		for batch := range slices.Chunk(events, 256) { // so that reads get their turn
			take(batch)
		}
	}
}

func (q *hintQueue) stop() {
	close(q.quit)
	q.running.Wait()
}

func (c *Catalog) takeHints(events []vfs.Event) {
	c.mu.Lock()
	defer c.unlockAndShrink()
	if c.advanceAndLookAhead() != nil {
		c.lose()
		return
	}
	for _, e := range events {
		if e.Op == vfs.Lost || e.Op == vfs.Removed && e.Path == c.root.path {
			c.lose()
		} else if f := c.watched[filepath.Dir(e.Path)]; f != nil {
			c.hinted(f, e)
		}
	}
}

// Gone says that the files of some versions have been removed, or were not found.
func (c *Catalog) Gone(versions ...disk.Version) error {
	c.mu.Lock()
	defer c.unlockAndShrink()
	// What replaced them must be known first, or their keys would seem absent.
	if err := c.advanceAndLookAhead(); err != nil {
		return err
	}
	for _, v := range versions {
		if f := c.find(v.Folder()); f != nil && f.listing != nil {
			c.hinted(f, vfs.Event{Path: c.dir.Path(v), Op: vfs.Removed})
		} else if f != nil && f.entries != nil {
			c.hintedVersion(f, v, vfs.Removed)
			c.noteIfSparse(f)
			if f.id.Prefix != "" { // GC is about to remove it, if it is empty
				f.detachIfEmpty()
			}
		}
	}
	return nil
}

// hinted takes in an event in f. It may be long out of date.
func (c *Catalog) hinted(f *folder, e vfs.Event) {
	if f.listing != nil {
		f.listing.hints = append(f.listing.hints, e)
	}
	name := filepath.Base(e.Path)
	if file := disk.Classify(f.id, name, vfs.Regular); file.Role == disk.VersionFile {
		if f.entries != nil {
			c.hintedVersion(f, disk.Version{Key: f.id.Key(file.Segment), Time: file.Time, Ext: file.Ext}, e.Op)
		}
	} else if e.Op == vfs.Changed {
		return
	} else if sub := disk.Classify(f.id, name, vfs.Dir); sub.Role == disk.Subfolder {
		c.hintedSubfolder(f, sub.Segment)
		if child := f.children[sub.Segment]; child != nil && e.Op == vfs.Removed {
			child.detachIfEmpty()
		}
	}
	c.noteIfSparse(f)
}

func (c *Catalog) hintedSubfolder(f *folder, segment string) {
	if child := f.children[segment]; child != nil {
		c.invalidate(child)
	}
	if f.entries == nil {
		return
	}
	_, err := c.dir.StatFolder(f.id.Child(segment))
	switch known := f.entries[segment+"/"]; {
	case err == nil:
		f.addSubfolder(segment)
	case !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, disk.ErrTaken):
		f.distrust()
	case known != nil:
		f.drop(known)
	}
}

func (c *Catalog) hintedVersion(f *folder, v disk.Version, op vfs.Op) {
	leaf, s := v.Leaf(), stampOf(v)
	e := f.entries[leaf]
	known, newest := e.has(s), e != nil && e.stamp == s
	if newest {
		f.touch(e.name)
		e.value.Store(nil)
	}
	switch {
	case slices.Contains(c.ahead.byKey[v.Key], v): // the log will bring it
	case op == vfs.Removed && !newest:
		f.remove(leaf, s)
	case op == vfs.Removed || !known || newest && len(c.feeds) > 0:
		c.restat(f, v)
	}
}

// restat settles from the disk whether a version exists.
func (c *Catalog) restat(f *folder, v disk.Version) {
	leaf := v.Leaf()
	before := f.newest(leaf)
	info, err := c.dir.FS.Lstat(c.dir.Path(v))
	switch {
	case vfs.Ignore(err, fs.ErrNotExist) != nil:
		f.distrust()
	case err != nil || info.Kind != vfs.Regular:
		f.remove(leaf, stampOf(v))
		if before == v {
			c.fallBack(f, leaf)
		}
	case before == v && !v.Untouched(info):
		c.publish(Change{Version: v}) // edited in place
	default:
		f.add(leaf, stampOf(v))
	}
	c.changed(before, f, leaf)
}

// fallBack makes sure that a key which has lost its newest version falls back to
// one that exists. GC removes the older ones first, and may not have told us.
func (c *Catalog) fallBack(f *folder, leaf string) {
	for v := f.newest(leaf); v.Ext != ""; v = f.newest(leaf) {
		if _, logged := c.log.Unretired()[v]; logged {
			return
		}
		if _, err := c.dir.FS.Lstat(c.dir.Path(v)); !errors.Is(err, fs.ErrNotExist) {
			if err != nil {
				f.distrust()
			}
			return
		}
		f.remove(leaf, stampOf(v))
	}
}

// changed reports a difference that did not come through the log.
func (c *Catalog) changed(before disk.Version, f *folder, leaf string) {
	if e := f.entries[leaf]; e != nil && c.garbage != nil {
		c.garbage.Note(before.Key, !e.garbage())
	} else if before.Ext != "" && c.garbage != nil {
		c.garbage.Gone(before.Key)
	}
	switch after := f.newest(leaf); {
	case after.Ext == "" && before.Live():
		before.Ext = keys.Deleted
		c.publish(Change{Version: before})
	case after.Ext != "" && after != before:
		c.publish(Change{Version: after})
	}
}
