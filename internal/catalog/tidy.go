package catalog

import (
	"context"

	"github.com/fsjournal/fsjournal/internal/disk"
)

// idleAfter is how long an unwatched folder is kept without being used.
const idleAfter = 60 * unwatchedTTL

// EvictIdle frees the unwatched folders that are empty, or that are idle and outside every feed.
func (c *Catalog) EvictIdle() {
	var grown []disk.Folder
	p := c.lockPaced(&c.mu)
	idleSince := c.now() - idleAfter
	var walk func(*folder)
	walk = func(f *folder) {
		for _, child := range f.children {
			walk(child)
		}
		switch {
		case f.listing == nil && f.stored != nil && f.stored.changed.Len() > maxChanged:
			// These include every name that has come and gone, and no reader may come to load the folder again.
			f.markStale()
			grown = append(grown, f.id)
		case f.inUse():
		case !c.inFeed(f.id, false) && max(f.used, f.expires) <= idleSince:
			f.takeEntries(new(folder))
			f.markStale()
		case f.added > stepsPerHold:
			// Only a listing shows what GC has removed here, and a feed's reader
			// may be too slow to ask for one.
			grown = append(grown, f.id)
		}
		if f.stored == nil {
			delete(c.large, f)
		} else {
			f.evictLoaded()
		}
		f.detachIfEmpty()
		p.step()
	}
	walk(c.root)
	p.Unlock()

	var view View
	for _, id := range grown {
		_ = c.load(context.Background(), id, &view) // the folder's next reader meets any error again
	}
}
