package catalog

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/fsjournal/fsjournal/internal/changelog"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

func (c *Catalog) applyEvents(events []vfs.Event) {
	c.mu.Lock()
	defer c.unlockAndShrink()
	if c.advanceAndLookAhead() != nil {
		c.invalidateAll()
		return
	}
	for _, e := range events {
		if e.Op == vfs.Lost || e.Op == vfs.Removed && e.Path == c.root.path {
			c.invalidateAll()
		} else if f := c.watched[filepath.Dir(e.Path)]; f != nil {
			c.applyEvent(f, e)
		}
	}
}

// Gone reports that the files of some versions have been removed, or were not found.
func (c *Catalog) Gone(versions ...disk.Version) error { return c.gone(versions, false) }

// gone does not look for the file of a key's last version, if that is a tombstone that was skipped.
func (c *Catalog) gone(versions []disk.Version, skipped bool) error {
	c.mu.Lock()
	defer c.unlockAndShrink()
	// Read the log first. Without the versions that replaced these, their keys would seem absent.
	if err := c.advanceAndLookAhead(); err != nil {
		return err
	}
	for _, v := range versions {
		if f := c.find(v.Folder()); f != nil && f.listing != nil {
			c.applyEvent(f, vfs.Event{Path: c.dir.Path(v), Op: vfs.Removed})
		} else if f != nil && f.entries != nil {
			if e := f.entry(v.Leaf()); skipped && v.Tombstone() && e != nil && e.older == nil && e.versionID == idOf(v) {
				f.drop(e)
				c.reportChange(v, f, v.Leaf())
			} else {
				c.applyFileEvent(f, v, vfs.Removed)
			}
			c.noteIfSparse(f)
			if f.id.Prefix != "" { // GC is about to remove it, if it is empty
				f.detachIfEmpty()
			}
		}
	}
	return nil
}

// applyEvent updates f for a file-system event, which may be long out of date.
func (c *Catalog) applyEvent(f *folder, e vfs.Event) {
	if f.listing != nil {
		f.listing.fsEvents = append(f.listing.fsEvents, e)
	}
	name := filepath.Base(e.Path)
	if file := disk.Classify(f.id, name, vfs.Regular); file.Role == disk.VersionFile {
		if f.entries != nil {
			c.applyFileEvent(f, file.Version(f.id), e.Op)
		}
	} else if e.Op == vfs.Changed {
		return
	} else if sub := disk.Classify(f.id, name, vfs.Dir); sub.Role == disk.Subfolder {
		c.applyFolderEvent(f, sub.Segment)
		if child := f.children[sub.Segment]; child != nil && e.Op == vfs.Removed {
			child.detachIfEmpty()
		}
	}
	c.noteIfSparse(f)
}

func (c *Catalog) applyFolderEvent(f *folder, segment string) {
	if child := f.children[segment]; child != nil {
		c.invalidate(child)
	}
	if f.entries == nil {
		return
	}
	err := c.statFolder(f.id.Child(segment))
	switch known := f.entry(segment + "/"); {
	case err == nil:
		f.addSubfolder(segment)
	case !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, disk.ErrTaken):
		f.markStale()
	case known != nil:
		f.drop(known)
	}
}

func (c *Catalog) applyFileEvent(f *folder, v disk.Version, op vfs.Op) {
	leaf, s := v.Leaf(), idOf(v)
	e := f.entry(leaf)
	known, newest := e.has(s), e != nil && e.versionID == s
	if newest {
		f.markDirty(e.name)
		e.value.Store(nil)
	}
	switch {
	case slices.Contains(c.ahead.byKey[v.Key], v): // it will be applied from the log
	case op == vfs.Removed && !newest:
		f.remove(leaf, s)
	case op == vfs.Removed || !known || newest && c.mayBeEdit(v, op):
		c.restat(f, v)
	}
}

// mayBeEdit reports whether an event for a known file is worth a stat. Each of the store's own
// writes makes one too, so without a feed only those count that such a write does not explain.
func (c *Catalog) mayBeEdit(v disk.Version, op vfs.Op) bool {
	return len(c.feeds) > 0 || c.garbage != nil && (op == vfs.Changed || v.Time <= c.log.RetiredTime())
}

// restat checks on disk whether a version exists, and updates f.
func (c *Catalog) restat(f *folder, v disk.Version) {
	leaf := v.Leaf()
	before := f.newest(leaf)
	info, err := c.lstat(v)
	switch {
	case vfs.Ignore(err, fs.ErrNotExist) != nil:
		f.markStale()
	case err != nil:
		f.remove(leaf, idOf(v))
		if before == v {
			c.dropMissingVersions(f, leaf)
		}
	case before == v && !v.Untouched(info):
		c.publishUnlogged(f, changelog.Change{Version: v, Kind: changelog.Noted, Edited: v.EditedAt(info)}, before)
	default:
		f.add(leaf, idOf(v))
	}
	c.reportChange(before, f, leaf)
}

// reportChange tells GC and the feeds of a change that did not come through the log.
func (c *Catalog) reportChange(before disk.Version, f *folder, leaf string) {
	if e := f.peek(leaf); e != nil && c.garbage != nil {
		c.garbage.Note(before.Key, !e.hasGarbage())
	} else if before.Ext != "" && c.garbage != nil {
		c.garbage.Gone(before.Key)
	}
	switch after := f.newest(leaf); {
	case after.Ext == "" && before.Live():
		c.publishUnlogged(f, changelog.Removal(before, false), before)
	case after.Ext != "" && after != before:
		change := changelog.Change{Version: after, Kind: changelog.Noted}
		if info, err := c.dir.FS.Lstat(c.dir.Path(after)); err == nil {
			change.Edited = after.EditedAt(info)
		}
		c.publishUnlogged(f, change, before)
	}
}

func (c *Catalog) publishUnlogged(f *folder, found changelog.Change, before disk.Version) {
	if f.damaged() {
		return
	}
	change := Change{Change: found, Unlogged: true, Before: before}
	// A new or stale folder may lack logged versions. It keeps a deleted key only if records were skipped.
	hasFile := found.Live() || found.Time != before.Time // a removal has the time of what was removed
	change.Unsure = f.expires == 0 && (hasFile || f.skips != c.skips)
	change.Queued = c.queueByHand(change)
	c.publish(change)
}
