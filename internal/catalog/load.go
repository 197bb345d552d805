package catalog

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// load makes a folder fresh, unless changes are missed meanwhile. It holds no lock while it lists.
func (c *Catalog) load(ctx context.Context, id disk.Folder, view *View) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c.mu.Lock()
	f := c.node(id)
	if running := f.listing; running != nil || c.isFresh(f, view) {
		c.mu.Unlock()
		if running != nil {
			await(ctx, running.done)
		}
		return ctx.Err()
	}
	l := &listingRun{done: make(chan struct{}), subfolders: map[string]bool{}, dirty: nameSet{}}
	f.listing = l
	stableStat, damaged := f.stableStat, f.damaged()
	inMemory := damaged || c.inFeed(id, false)
	c.mu.Unlock()
	if damaged {
		stableStat = vfs.Info{}
		c.listings.Discard(id)
	}

	began := c.now()
	// This comes first, since a file that is made during the listing may be in neither.
	pending, pendingFolders, err := c.log.PendingIn(id)
	var info vfs.Info
	if err == nil {
		info, err = c.locate(f)
	}
	var listed *folder // nil if the last listing still holds
	if err == nil && (stableStat.ChangeTime == 0 || info != stableStat) {
		// The next load can skip the listing if the folder's stat is unchanged. That is only safe if
		// its last change is older than the coarsest timestamp granularity.
		stableStat = info
		if time.Since(time.Unix(0, info.ChangeTime)) < 3*time.Second {
			stableStat = vfs.Info{}
		}
		listed, err = c.list(id, info, inMemory)
	}
	if listed != nil {
		defer listed.takeEntries(new(folder)) // which closes stored names that f has not taken
		c.findDifferences(f, listed, l)
	}

	c.mu.Lock()
	defer c.unlockAndShrink()
	defer close(l.done)
	if err == nil {
		err = c.advanceAndLookAhead()
	}
	f.listing = nil
	if err != nil || l.invalid || listed != nil && listed.stored != nil && c.inFeed(id, false) {
		return err
	}
	if listed != nil {
		l.pending = pending
		for _, segment := range pendingFolders {
			l.subfolders[segment] = true
		}
		f.staysInMemory = !inMemory && listed.stored == nil && len(listed.entries) > maxChanged
		c.merge(f, listed, l)
	}
	f.stableStat, f.used, f.skips = stableStat, c.now(), c.skips
	switch {
	case f.watched:
		f.expires = forever
	case c.nextWatcherTry == 0:
		f.expires = f.used + unwatchedTTL // by then it can be watched
	default:
		f.expires = f.used + max(unwatchedTTL, 20*(f.used-began))
	}
	for _, e := range l.fsEvents {
		c.applyEvent(f, e)
	}
	return nil
}

// locate stats and watches a folder and its ancestors, since moving any of them moves the folder. The
// result is zero if there is no such folder.
func (c *Catalog) locate(f *folder) (vfs.Info, error) {
	if f.parent != nil && !c.isWatched(f.parent) {
		if info, err := c.locate(f.parent); err != nil || info.Kind != vfs.Dir {
			return vfs.Info{}, err
		}
	}
	info, err := c.dir.StatFolder(f.id)
	if err == nil && c.watch(f) {
		info, err = c.dir.FS.Stat(f.path) // again, since it may have changed before the watch began
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, disk.ErrTaken) {
		return vfs.Info{}, nil
	}
	return info, err
}

// A View decides which folders are fresh enough for one operation. It compares every expiry with the
// time of its first use. Otherwise the first folder could expire while the last one loads, and the
// operation would never end. The zero View is ready to use.
type View struct{ since monoTime }

func (c *Catalog) isFresh(f *folder, view *View) bool {
	if f == nil || f.damaged() {
		return false
	} else if f.expires == 0 || f.expires == forever {
		return f.expires == forever
	}
	if view.since == 0 {
		view.since = c.now()
	}
	return f.expires >= view.since
}
