package catalog

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/internal/wal"
)

// A deferred version is in the catalog from when it is applied. If its file is never made, no event
// says so. The catalog therefore remembers each one until it has learnt the outcome of its round.

// lstat describes a version's file, or the one that it is going to have. A link or a folder
// of that name is foreign, so the version then does not exist.
func (c *Catalog) lstat(v disk.Version) (vfs.Info, error) {
	if data, pending, err := c.log.Pending(v); err != nil {
		return vfs.Info{}, err
	} else if pending {
		return loggedInfo(v.Time, int64(len(data))), nil
	}
	info, err := c.dir.FS.Lstat(c.dir.Path(v))
	if err == nil && info.Kind != vfs.Regular {
		return vfs.Info{}, &fs.PathError{Op: "lstat", Path: c.dir.Path(v), Err: fs.ErrNotExist}
	}
	return info, err
}

// statFolder is [disk.Dir.StatFolder], for which a folder exists if a pending version needs it.
func (c *Catalog) statFolder(id disk.Folder) error {
	if pending, err := c.log.HasPendingUnder(id); pending || err != nil {
		return err
	}
	_, err := c.dir.StatFolder(id)
	return err
}

// addPending adds to a listing of f the versions that were pending when it began.
func (c *Catalog) addPending(f, listed *folder, l *listingRun) {
	made, _ := c.log.Made()
	for _, p := range l.pending {
		listed.add(p.Leaf(), idOf(p.Version))
		if p.End <= made || !f.peek(p.Leaf()).has(idOf(p.Version)) { // or else it is remembered already
			c.deferred = append(c.deferred, p)
		}
	}
	for _, p := range l.pending {
		// It may have been skipped for a tombstone that GC has removed since.
		if p.End <= made && listed.newest(p.Leaf()) == p.Version {
			c.dropMissingVersions(listed, p.Leaf())
		}
	}
}

// takeDeferred removes and returns the remembered versions of some records.
func (c *Catalog) takeDeferred(from, to wal.Pos) []wal.PendingVersion {
	c.mu.Lock()
	defer c.mu.Unlock()
	isTaken := func(p wal.PendingVersion) bool { return p.End > from && p.End <= to }
	if !slices.ContainsFunc(c.deferred, isTaken) {
		return nil
	}
	taken := c.deferred[:0] // most are, so they keep the memory
	var left []wal.PendingVersion
	for _, p := range c.deferred {
		if isTaken(p) {
			taken = append(taken, p)
		} else {
			left = append(left, p)
		}
	}
	c.deferred = left
	return taken
}

// RoundEnded tells the catalog which versions this process has skipped in a round, oldest first.
func (c *Catalog) RoundEnded(r wal.Round, skipped []disk.Version) error {
	if err := c.Follow(); err != nil {
		return err
	}
	c.takeDeferred(r.From, r.To)
	return c.dropSkipped(skipped)
}

// FollowRounds finds out which versions other processes have skipped, and tells GC of the rest.
func (c *Catalog) FollowRounds() error {
	made, _ := c.log.Made()
	var skipped []disk.Version
	reached := map[string]bool{} // the classes in which an absence has been confirmed
	absent := func(v disk.Version) bool {
		lstat := c.lstat
		if reached[v.Class] {
			lstat = c.dir.LstatInReachedClass
		}
		info, err := lstat(v)
		missing := errors.Is(err, fs.ErrNotExist) || err == nil && info.Kind != vfs.Regular
		reached[v.Class] = reached[v.Class] || missing
		return missing
	}
	for _, taken := range c.takeDeferred(0, made) {
		v := taken.Version
		c.mu.RLock()
		f := c.find(v.Folder())
		known := f != nil && (f.listing != nil || f.peek(v.Leaf()).has(idOf(v)))
		c.mu.RUnlock()
		// A version that stays after any other error is dropped when a read or GC misses its file.
		if known && absent(v) {
			skipped = append(skipped, v)
		} else if c.garbage != nil {
			c.garbage.Note(v.Key, false)
		}
	}
	return c.dropSkipped(skipped)
}

func (c *Catalog) dropSkipped(skipped []disk.Version) error {
	folders := map[disk.Folder]bool{}
	for part := range slices.Chunk(skipped, stepsPerHold) {
		if err := c.gone(part, true); err != nil {
			return err
		}
		for _, v := range part {
			if v.Tombstone() {
				folders[v.Folder()] = true
			}
		}
	}
	for id := range folders {
		c.dropIfNeverMade(id)
	}
	return nil
}

// dropIfNeverMade forgets a folder, and those above it, if only skipped versions have stood for it.
func (c *Catalog) dropIfNeverMade(id disk.Folder) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id.Prefix != "" && errors.Is(c.statFolder(id), fs.ErrNotExist) {
		parent, segment := id.Parent()
		if f := c.find(parent); f != nil && f.entries != nil {
			f.replace(segment+"/", nil)
		}
		id = parent
	}
}
