package simfs

import (
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

func (d *Disk) newNode(kind vfs.Kind, p vfs.Perm) *node {
	d.lastInode++
	n := &node{info: vfs.Info{Kind: kind, Mode: p.FileMode(), ID: vfs.ID{Device: 1, Inode: d.lastInode}}}
	if kind == vfs.Dir {
		n.info.Mode = p.Mode
		if d.opts.LargeFolders {
			n.info.Size = 1 << 20
		}
		n.entries, n.flushedEntries = map[string]entry{}, map[string]entry{}
	}
	if p.Chown {
		n.info.UID, n.info.GID = p.UID, p.GID
	}
	d.touch(n)
	n.flushedModTime = n.info.ModTime
	return n
}

// uniqueTime returns the current time, made unique even while the clock stands still.
func (d *Disk) uniqueTime() int64 {
	if now := time.Now().UnixNano(); now > d.lastTime || now < d.lastTime-int64(time.Second) {
		d.lastTime = now
	}
	d.lastTime++
	return d.lastTime
}

func (d *Disk) touch(n *node) {
	n.info.ChangeTime = d.uniqueTime()
	n.info.ModTime = n.info.ChangeTime
}

// bind makes a place name n, or nothing if n is nil. The caller records the
// returned entry among the folder's unflushed changes.
func (d *Disk) bind(at place, n *node) entry {
	if old := at.node(); old != nil {
		old.names = slices.DeleteFunc(old.names, func(p place) bool { return p.dir == at.dir && p.key == at.key })
		old.info.ChangeTime = d.uniqueTime()
		d.release(old)
		d.unwatch(old)
	}
	op := vfs.Removed
	if n != nil {
		op = vfs.Created
		n.names = append(n.names, at)
		n.info.ChangeTime = d.uniqueTime()
		n.flushedModTime = n.info.ModTime // the inode reaches the disk no later than its name
	}
	e := entry{at.key, at.name, n}
	change{e}.applyTo(at.dir.entries)
	d.touch(at.dir)
	d.notify(at, op)
	for t := range at.dir.trackers {
		t.note(at.name)
	}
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
	n.recordMappedWrites()
	n.record(e)
	n.mapping.store(e.data, e.off)
	d.touch(n)
	d.notifyChanged(n)
	return nil
}

// reserve accounts for n holding size bytes.
func (d *Disk) reserve(n *node, size int64) error {
	more := max(1, blocksFor(size)) - n.blocks
	if more > 0 && d.capacity > 0 && d.used+more > d.capacity {
		return syscall.ENOSPC
	}
	n.blocks += more
	d.used += more
	return nil
}

// release frees the space of a node that has neither a name nor a handle.
func (d *Disk) release(n *node) {
	if len(n.names) == 0 && n.handles == 0 {
		d.used -= n.blocks
		n.blocks = 0
	}
}

func (d *Disk) notify(at place, op vfs.Op) {
	for w, dir := range at.dir.watchers {
		d.send(w, vfs.Event{Path: filepath.Join(dir, at.name), Op: op})
	}
}

func (d *Disk) notifyChanged(n *node) {
	for _, at := range n.names {
		d.notify(at, vfs.Changed)
	}
}

// unwatch ends the watches on a folder that has lost its name.
func (d *Disk) unwatch(n *node) {
	for w, dir := range n.watchers {
		d.send(w, vfs.Event{Path: dir, Op: vfs.Removed})
		w.forget(dir)
	}
}

// mmap returns the node's mapping, which covers the file as it first was.
func (d *Disk) mmap(n *node) mapping {
	if n.mapping == nil {
		data := make([]byte, n.cached.size)
		n.cached.read(data, 0)
		n.mapping = make(mapping, (len(data)+wordSize-1)/wordSize)
		n.mapping.store(data, 0)
		n.wasMapped = true
		d.mapped = append(d.mapped, n)
	}
	return n.mapping
}

// recordAllMappedWrites records the present state of mapped memory, which a power cut may bring back.
func (d *Disk) recordAllMappedWrites() {
	for _, n := range d.mapped {
		n.recordMappedWrites()
	}
}

// failWriteback drops a file's unflushed data in the background.
func (d *Disk) failWriteback(n *node) {
	if n.failFlush() {
		d.writeErrors++
		n.writeErrors++
		n.errorUnreported = n.handles > 0
	}
}

// New returns an empty disk.
func New(opts Options) *Disk {
	d := &Disk{opts: opts, nameless: map[*node]bool{}}
	d.unlocked.L = &d.mu
	d.root = d.newNode(vfs.Dir, vfs.Perm{Mode: 0o755})
	return d
}

func (d *Disk) send(w *eventQueue, e vfs.Event) {
	if !d.dropEvents {
		w.queue = append(w.queue, e)
		w.wake.Signal()
	}
}

func (d *Disk) unlock(h *handle) {
	if _, held := h.node.locks[h]; held {
		delete(h.node.locks, h)
		d.unlocked.Broadcast()
	}
}
