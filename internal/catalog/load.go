package catalog

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"
	"unique"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// listing gathers what happens to a folder while it is being listed. A listing
// alone can miss both a version that is added and the one that GC then removes.
type listing struct {
	done       chan struct{}
	logged     []disk.Version
	subfolders map[string]bool
	hints      []vfs.Event
	touched    nameSet // every name on which the listing and the node may disagree, once compared
	compared   bool
	spoiled    bool // changes were missed
}

// load makes a folder usable, unless changes are missed meanwhile. It holds no
// lock while it lists.
func (c *Catalog) load(ctx context.Context, id disk.Folder, view *View) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c.mu.Lock()
	f := c.node(id)
	if running := f.listing; running != nil || c.usable(f, view) {
		c.mu.Unlock()
		if running != nil {
			select {
			case <-running.done:
			case <-ctx.Done():
			}
		}
		return ctx.Err()
	}
	l := &listing{done: make(chan struct{}), subfolders: map[string]bool{}, touched: nameSet{}}
	f.listing = l
	settled := f.settled
	c.mu.Unlock()

	began := c.now()
	info, err := c.locate(f)
	var listed *folder // nil if the last listing still holds
	if err == nil && (settled.ChangeTime == 0 || info != settled) {
		// Any change would now show in its times, even where those are coarse.
		settled = info
		if time.Since(time.Unix(0, info.ChangeTime)) < 3*time.Second {
			settled = vfs.Info{}
		}
		listed, err = c.list(id, info.Kind == vfs.Dir)
	}
	if listed != nil {
		c.findDifferences(f, listed, l)
	}

	c.mu.Lock()
	defer c.unlockAndShrink()
	defer close(l.done)
	if err == nil {
		err = c.advanceAndLookAhead()
	}
	f.listing = nil
	if err != nil || l.spoiled {
		return err
	}
	if listed != nil {
		c.merge(f, listed, l)
	}
	f.settled, f.used = settled, c.now()
	switch {
	case f.watched:
		f.until = forever
	case c.retry == 0:
		f.until = f.used + trust // by then it can be watched
	default:
		f.until = f.used + max(trust, 20*(f.used-began))
	}
	for _, hint := range l.hints {
		c.hinted(f, hint)
	}
	return nil
}

// locate checks the way to a folder, and watches each step of it: moving any of
// them moves the folder. The result is zero if there is no such folder.
func (c *Catalog) locate(f *folder) (vfs.Info, error) {
	if f.parent != nil && !c.isWatched(f.parent) {
		if info, err := c.locate(f.parent); err != nil || info.Kind != vfs.Dir {
			return vfs.Info{}, err
		}
	}
	info, err := c.dir.StatFolder(f.id)
	if err == nil && c.watch(f) {
		info, err = c.dir.FS.Stat(f.path) // as it is now that no change can be missed
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, disk.ErrTaken) {
		return vfs.Info{}, nil
	}
	return info, err
}

// list reads a folder into a new node.
func (c *Catalog) list(id disk.Folder, exists bool) (*folder, error) {
	if !exists {
		return &folder{entries: map[string]*entry{}}, nil
	}
	sweeps := c.log.TombstoneRemovals()
	first, err := c.listOnce(id)
	if err != nil || c.log.TombstoneRemovals() == sweeps {
		return first, err
	}
	// GC has removed a tombstone, so the listing may have caught a deleted
	// version and missed what hid it. That version went first, and a second
	// listing cannot have it.
	second, err := c.listOnce(id)
	if err != nil {
		return nil, err
	}
	for leaf, e := range first.entries {
		if e.subfolder() {
			continue
		}
		for _, v := range e.versions(disk.Key{}) {
			if v.Live() && !second.entries[leaf].has(stampOf(v)) {
				first.remove(leaf, stampOf(v))
			}
		}
	}
	return first, nil
}

func (c *Catalog) listOnce(id disk.Folder) (*folder, error) {
	// Entries are made in blocks, and counted before the map is. That halves the
	// time that a large folder takes.
	var blocks [][]entry
	var block []entry
	var subfolders []string
	var lastExt string
	var ext unique.Handle[string]
	count := 0
	err := c.dir.List(id, func(e disk.Entry) {
		if e.Role == disk.Subfolder {
			subfolders = append(subfolders, e.Segment)
		}
		if e.Role != disk.VersionFile {
			return
		}
		if len(block) == cap(block) {
			blocks, block = append(blocks, block), make([]entry, 0, min(4+count, blockSize))
		}
		count++
		if e.Ext != lastExt {
			lastExt, ext = e.Ext, unique.Make(e.Ext)
		}
		block = append(block, entry{name: strings.Clone(e.Segment), stamp: stamp{e.Time, ext}})
	})
	if err != nil {
		return nil, err
	}
	f := &folder{entries: make(map[string]*entry, count+len(subfolders))}
	for _, segment := range subfolders {
		f.addSubfolder(segment)
	}
	var several []*entry
	for _, block := range append(blocks, block) {
		for i := range block {
			if first := f.entries[block[i].name]; first == nil {
				f.entries[block[i].name] = &block[i]
			} else {
				if first.older == nil {
					several = append(several, first)
				}
				first.setOlder(append(first.olderStamps(), block[i].stamp))
			}
		}
	}
	f.removed = count + len(subfolders) - len(f.entries) // older versions have taken room in the blocks
	for _, e := range several {
		stamps := append(e.olderStamps(), e.stamp)
		slices.SortFunc(stamps, compareStamps)
		stamps = slices.Compact(stamps) // a changing folder may list a name twice
		e.stamp = stamps[len(stamps)-1]
		e.setOlder(stamps[:len(stamps)-1])
	}
	return f, nil
}

// invalidate makes a folder and all below it stale and unwatched.
func (c *Catalog) invalidate(f *folder) {
	f.distrust()
	c.unwatch(f)
	for _, child := range f.children {
		c.invalidate(child)
	}
}

// Distrust makes the next use of a folder list it afresh.
func (c *Catalog) Distrust(id disk.Folder) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f := c.find(id); f != nil {
		f.distrust()
	}
}

func (f *folder) distrust() {
	f.until, f.settled = 0, (vfs.Info{})
	if f.listing != nil {
		f.listing.spoiled = true
	}
}

// DistrustAll makes the next use of every folder list it afresh.
func (c *Catalog) DistrustAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.invalidate(c.root)
}
