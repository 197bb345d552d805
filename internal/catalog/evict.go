package catalog

import (
	"context"
	"maps"
	"slices"

	"github.com/fsjournal/fsjournal/internal/disk"
)

// idleAfter is how long an unwatched folder is kept without being used.
const idleAfter = 60 * trust

// Tidy frees the unwatched folders that are empty, or that are idle and not needed
// by a feed.
func (c *Catalog) Tidy() {
	var grown []disk.Folder
	p := c.lockPaced(&c.mu)
	idleSince := c.now() - idleAfter
	var walk func(*folder)
	walk = func(f *folder) {
		for _, child := range f.children {
			walk(child)
		}
		switch {
		case f.inUse():
		case !c.inFeed(f.id, false) && max(f.used, f.until) <= idleSince:
			f.adopt(new(folder))
			f.distrust()
		case f.added > stepsPerHold:
			// Only a listing shows what GC has removed here, and a feed's reader
			// may be too slow to ask for one.
			grown = append(grown, f.id)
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

func (f *folder) inUse() bool { return f.watched || f.listing != nil || f.rebuilding != nil }

// detachIfEmpty frees a node that knows of nothing.
func (f *folder) detachIfEmpty() {
	parent := f.parent
	if parent == nil || f.inUse() || len(f.entries) > 0 || len(f.children) > 0 {
		return
	}
	_, segment := f.id.Parent()
	if parent.children[segment] != f {
		return
	}
	delete(parent.children, segment)
	delete(parent.vanished, segment)
	parent.detached++
	if mostlyFree(parent.detached, len(parent.children)) {
		parent.children, parent.detached = maps.Collect(maps.All(parent.children)), 0
		parent.vanished = maps.Collect(maps.All(parent.vanished))
	}
}

// mostlyFree reports whether a map is worth copying. One never shrinks by itself.
func mostlyFree(removed, left int) bool { return removed >= blockSize && removed > 2*left }

// sparse reports whether most of a folder's memory may be that of removed entries.
func (f *folder) sparse() bool { return mostlyFree(f.removed, len(f.entries)) }

// noteIfSparse has a folder rebuilt by [Catalog.unlockAndShrink].
func (c *Catalog) noteIfSparse(f *folder) {
	if f.sparse() && !slices.Contains(c.sparse, f) {
		c.sparse = append(c.sparse, f)
	}
}

// unlockAndShrink ends a hold of the lock in which entries may have been removed.
func (c *Catalog) unlockAndShrink() {
	sparse := c.sparse
	c.sparse = nil
	c.mu.Unlock()
	for _, f := range sparse {
		c.rebuild(f)
	}
}
