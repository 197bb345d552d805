package catalog

import (
	"path/filepath"

	"github.com/fsjournal/fsjournal/internal/disk"
)

// maxWatched leaves other programs a share of the user's inotify watches.
const maxWatched = 4096

// ensureWatcher starts the watcher if it can, and reports whether there is one. Closing an inotify
// instance takes milliseconds, so callers put this off until a listing would expire or the process is
// busy.
func (c *Catalog) ensureWatcher() bool {
	if c.watcher != nil || c.now() < c.nextWatcherTry {
		return c.watcher != nil
	}
	c.nextWatcherTry = c.now() + 60*unwatchedTTL
	fsEvents := &eventQueue{meta: c.dir.MetaPath() + string(filepath.Separator), ready: make(chan struct{}, 1), quit: make(chan struct{})}
	watcher, err := c.dir.FS.NewWatcher(fsEvents.add)
	if err != nil {
		return false // listings expire instead
	}
	c.watcher, c.fsEvents = watcher, fsEvents
	fsEvents.running.Go(func() { fsEvents.run(c.applyEvents) })
	return true
}

// busyReads is how many files a process must read into its cache to count as busy.
const busyReads = 256

// noteRead counts a read into the cache. Once the process is busy, its folders are loaded again and
// watched, so that its cached values do not expire every second.
func (c *Catalog) noteRead() {
	if c.busy.Load() || c.reads.Add(1) < busyReads {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.busy.Swap(true) && c.nextWatcherTry == 0 {
		c.root.expire()
	}
}

// Watched reports whether an edit in a folder would cause an event.
func (c *Catalog) Watched(id disk.Folder) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	f := c.find(id)
	return f != nil && f.watched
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
		c.watcher == nil && c.now() < unwatchedTTL && !c.busy.Load() || !c.ensureWatcher() || c.watcher.Add(f.path) != nil {
		return false
	}
	c.watches++
	f.watched, f.watchNumber, c.watched[f.path] = true, c.watches, f
	return true
}

// Close stops the watcher, and closes the stored listings.
func (c *Catalog) Close() error {
	c.mu.Lock()
	watcher := c.watcher
	c.watcher, c.nextWatcherTry = nil, forever
	for f := range c.large {
		f.takeEntries(new(folder))
		f.markStale()
	}
	c.mu.Unlock()
	if watcher == nil {
		return nil
	}
	defer c.fsEvents.stop()
	return watcher.Close()
}
