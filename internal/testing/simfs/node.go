package simfs

import (
	"maps"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// node is a file or a folder, both as processes see it and as the disk holds it.
type node struct {
	info   vfs.Info // but for the size
	blocks int64

	cached, flushed content
	edits           []edit // not yet flushed, oldest first
	flushedModTime  int64
	linkUnflushed   bool // on the disk, the file still counts as nameless
	wasMapped       bool

	entries, flushedEntries map[string]entry // by folded name
	changes                 []change         // not yet flushed, oldest first

	names       []place
	handles     int
	losses      int            // times that its data was dropped other than by its own flush
	lossUnheard bool           // no handle has reported the last of those
	locks       map[*file]bool // whether each is exclusive
	mapping     mapping
	watchers    map[*watcher]string // the path by which each knows this folder
}

// entry is a name in a folder. With no node, it is the removal of that name.
type entry struct {
	key, name string
	node      *node
}

// change is entries that reach the disk together or not at all.
type change []entry

func (c change) applyTo(entries map[string]entry) {
	for _, e := range c {
		if e.node == nil {
			delete(entries, e.key)
		} else {
			entries[e.key] = e
		}
	}
}

// place is where a node has, or could have, a name.
type place struct {
	dir       *node
	key, name string
}

func (at place) node() *node { return at.dir.entries[at.key].node }

func (d *Disk) newNode(kind vfs.Kind, p vfs.Perm) *node {
	d.lastInode++
	n := &node{info: vfs.Info{Kind: kind, Mode: p.FileMode(), ID: vfs.ID{Device: 1, Inode: d.lastInode}}}
	if kind == vfs.Dir {
		n.info.Mode = p.Mode
		n.entries, n.flushedEntries = map[string]entry{}, map[string]entry{}
	}
	if p.Chown {
		n.info.UID, n.info.GID = p.UID, p.GID
	}
	d.touch(n)
	n.flushedModTime = n.info.ModTime
	return n
}

func (n *node) stat() vfs.Info {
	info := n.info
	info.Size = n.cached.size
	return info
}

// stamp returns the time, and a different one each time while the clock stands still.
func (d *Disk) stamp() int64 {
	if now := time.Now().UnixNano(); now > d.lastStamp || now < d.lastStamp-int64(time.Second) {
		d.lastStamp = now
	}
	d.lastStamp++
	return d.lastStamp
}

func (d *Disk) touch(n *node) {
	n.info.ChangeTime = d.stamp()
	n.info.ModTime = n.info.ChangeTime
}

// bind makes a place name n, or nothing if n is nil. The caller records the
// returned entry among the folder's unflushed changes.
func (d *Disk) bind(at place, n *node) entry {
	if old := at.node(); old != nil {
		old.names = slices.DeleteFunc(old.names, func(p place) bool { return p.dir == at.dir && p.key == at.key })
		old.info.ChangeTime = d.stamp()
		d.release(old)
		d.unwatch(old)
	}
	op := vfs.Removed
	if n != nil {
		op = vfs.Created
		n.names = append(n.names, at)
		n.info.ChangeTime = d.stamp()
	}
	e := entry{at.key, at.name, n}
	change{e}.applyTo(at.dir.entries)
	d.touch(at.dir)
	d.notify(at, op)
	return e
}

func (d *Disk) setName(at place, n *node) {
	at.dir.changes = append(at.dir.changes, change{d.bind(at, n)})
}

func (d *Disk) edit(n *node, e edit) error {
	size := e.off
	if e.data != nil {
		size = max(n.cached.size, e.off+int64(len(e.data)))
	}
	if err := d.reserve(n, size); err != nil {
		return err
	}
	n.absorbMapping()
	n.record(e)
	n.mapping.store(e.data, e.off)
	d.touch(n)
	d.notifyChanged(n)
	return nil
}

func (n *node) record(e edit) {
	n.cached.apply(e)
	n.edits = append(n.edits, e)
}

// flushData makes a file's bytes durable.
func (n *node) flushData() {
	n.absorbMapping()
	n.flushed.apply(n.edits...)
	n.edits = nil
}

// flush makes all of a file or folder durable, but not its own name.
func (n *node) flush() {
	n.flushData()
	n.flushedModTime, n.linkUnflushed = n.info.ModTime, false
	for _, c := range n.changes {
		c.applyTo(n.flushedEntries)
	}
	n.changes = nil
}

// failFlush forgets that a file's data has yet to be written, and reports
// whether there was any.
func (n *node) failFlush() bool {
	rest := slices.DeleteFunc(slices.Clone(n.edits), func(e edit) bool { return e.data != nil })
	if len(rest) == len(n.edits) {
		return false
	}
	n.edits = append(rest, edit{off: n.cached.size}) //nolint:gocritic // rest is a copy
	return true
}

func (n *node) evict() {
	if n.mapping == nil {
		n.cached = n.flushed.clone()
		n.cached.apply(n.edits...)
	}
}

// walk visits n and everything that has a name below it.
func (n *node) walk(visit func(*node)) {
	visit(n)
	for _, e := range n.entries {
		e.node.walk(visit)
	}
}

// sorted returns entries in a repeatable order.
func sorted(entries map[string]entry) []entry {
	list := make([]entry, 0, len(entries))
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		list = append(list, entries[key])
	}
	return list
}
