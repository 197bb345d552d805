package simfs

import "slices"

// Snapshot returns the disk as it would be if every process were killed now:
// all writes are still there, and those not flushed are still at risk.
//
// If meanwhile is not nil, it runs while no call can take effect.
func (d *Disk) Snapshot(meanwhile func()) *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.recordAllMappedWrites()
	if meanwhile != nil {
		meanwhile()
	}
	return d.withRoot(copier{}.node(d.root))
}

// withRoot returns a disk like d that holds another tree.
func (d *Disk) withRoot(root *node) *Disk {
	next := New(d.opts)
	next.root, next.lastInode, next.lastTime = root, d.lastInode, d.lastTime
	root.walk(func(dir *node) {
		for _, e := range dir.entries {
			e.node.names = append(e.node.names, place{dir, e.key, e.name})
			if e.node.blocks == 0 {
				e.node.blocks = max(1, blocksFor(e.node.cached.size))
				next.used += e.node.blocks
			}
		}
	})
	next.boots = d.boots
	next.capacity, next.readOnly = d.capacity, d.readOnly
	return next
}

// copier maps nodes to their copies.
type copier map[*node]*node

func (c copier) node(n *node) *node {
	if n == nil || c[n] != nil {
		return c[n]
	}
	next := &node{
		info: n.info, cached: n.cached.clone(), flushed: n.flushed.clone(), edits: slices.Clip(n.edits),
		flushedModTime: n.flushedModTime, linkUnflushed: n.linkUnflushed, wasMapped: n.wasMapped,
		attr: n.attr, flushedAttr: n.flushedAttr,
	}
	c[n] = next
	next.entries, next.flushedEntries = c.entries(n.entries), c.entries(n.flushedEntries)
	for _, old := range n.changes {
		entries := slices.Clone(old)
		for i := range entries {
			entries[i].node = c.node(entries[i].node)
		}
		next.changes = append(next.changes, entries)
	}
	return next
}

func (c copier) entries(entries map[string]entry) map[string]entry {
	if entries == nil {
		return nil
	}
	next := make(map[string]entry, len(entries))
	for key, e := range entries {
		next[key] = entry{key, e.name, c.node(e.node)}
	}
	return next
}
