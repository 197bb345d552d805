package catalog

import "github.com/fsjournal/fsjournal/internal/disk"

// invalidate makes a folder and all below it stale and unwatched.
func (c *Catalog) invalidate(f *folder) {
	f.markStale()
	if f.watched && c.watcher != nil {
		_ = c.watcher.Remove(f.path) // a removed folder's watch has ended by itself
	}
	f.watched = false
	delete(c.watched, f.path)
	for _, child := range f.children {
		c.invalidate(child)
	}
}

// MarkStale marks a folder stale, so that its next use lists it again.
func (c *Catalog) MarkStale(id disk.Folder) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f := c.find(id); f != nil {
		f.markStale()
	}
}

// Poll has the next use of a folder look for changes by hand, unless events tell of those.
func (c *Catalog) Poll(id disk.Folder) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f := c.find(id); f != nil && !f.watched && f.expires != 0 {
		f.expires = 1 // long ago, and yet not stale
	}
}

// MarkAllStale marks every folder stale.
func (c *Catalog) MarkAllStale() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.invalidate(c.root)
}

// invalidateAll marks every folder stale after changes were missed, and tells the feeds and GC.
func (c *Catalog) invalidateAll() {
	c.invalidate(c.root)
	for _, feed := range c.feeds {
		feed.lost = true
		feed.wake()
	}
	c.lostGarbage()
}
