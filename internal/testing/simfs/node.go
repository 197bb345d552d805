package simfs

import (
	"bytes"
	"maps"
	"slices"
	"sync"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// node is a file or a folder, both as processes see it and as the disk holds it.
type node struct {
	info   vfs.Info // except for a file's size
	blocks int64

	cached, flushed content
	edits           []edit // not yet flushed, oldest first
	flushedModTime  int64
	linkUnflushed   bool // on the disk, the file still counts as nameless
	wasMapped       bool

	attr, flushedAttr string // the extended attribute, or ""

	entries, flushedEntries map[string]entry // by folded name
	changes                 []change         // not yet flushed, oldest first

	names           []place
	handles         int
	writeErrors     int              // how often background writeback has lost its data
	errorUnreported bool             // no handle has reported the latest of those errors
	locks           map[*handle]bool // whether each is exclusive
	mapping         mapping
	watchers        map[*eventQueue]string // the path by which each knows this folder
	trackers        map[*tracker]struct{}
}

// handle is an open file description, which keeps its node alive and may hold a lock on it.
type handle struct {
	node   *node
	closed bool
}

// eventQueue holds the undelivered events of one watcher.
type eventQueue struct {
	dirs    map[string]*node
	queue   []vfs.Event
	wake    sync.Cond
	stopped bool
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

func (n *node) stat() vfs.Info {
	info := n.info
	if info.Kind != vfs.Dir {
		info.Size = n.cached.size
	}
	return info
}

func (n *node) record(e edit) {
	n.cached.apply(e)
	n.edits = append(n.edits, e)
}

// flushData makes a file's bytes durable.
func (n *node) flushData() {
	n.recordMappedWrites()
	n.flushed.apply(n.edits...)
	n.edits = nil
}

// flush makes all of a file or folder durable, but not its own name.
func (n *node) flush() {
	n.flushData()
	n.flushedAttr = n.attr
	n.flushedModTime, n.linkUnflushed = n.info.ModTime, false
	for _, c := range n.changes {
		c.applyTo(n.flushedEntries)
	}
	n.changes = nil
}

// failFlush marks a file's dirty data clean without writing it, and reports whether there was any.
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

// recordMappedWrites records what has changed in mapped memory as an unflushed write.
func (n *node) recordMappedWrites() {
	if n.mapping == nil {
		return
	}
	now := n.mapping.load()
	before := make([]byte, len(now))
	end := n.cached.read(before, 0)
	if bytes.Equal(now[:end], before[:end]) {
		return
	}
	for now[end-1] == before[end-1] {
		end--
	}
	n.record(edit{data: bytes.Clone(now[:end])})
}

func (w *eventQueue) forget(dir string) {
	if n := w.dirs[dir]; n != nil {
		delete(n.watchers, w)
		delete(w.dirs, dir)
	}
}
