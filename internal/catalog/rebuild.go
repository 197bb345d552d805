package catalog

import (
	"context"
	"maps"
	"slices"
)

// sort builds one of a folder's sorted indexes. A new listing may discard it, so the caller checks
// again.
func (c *Catalog) sort(ctx context.Context, f *folder, o order) error {
	c.mu.Lock()
	running, large := f.rebuilding, len(f.entries) > stepsPerHold
	switch live := f.sorted[liveNames]; {
	case running != nil || f.ordered(o):
	case live != nil && live.Len() == len(f.entries): // there is no tombstone
		f.sorted[o] = live.Copy()
	case !large:
		f.sorted[o] = treeOf(slices.SortedFunc(maps.Values(f.entries), compareNames), o)
	}
	c.mu.Unlock()
	if running != nil {
		await(ctx, running.done)
	} else if large {
		c.rebuild(f, o)
	}
	return ctx.Err()
}

// rebuild copies a folder's entries into new memory, with the indexes that it has and those that are
// wanted. That frees the space of removed entries. It also makes sorted entries contiguous, which
// saves a search of a large folder two cache misses for every key.
//
// It holds the lock only briefly at a time, and at the end copies again the entries
// that have changed meanwhile.
func (c *Catalog) rebuild(f *folder, wanted ...order) {
	c.mu.Lock()
	wanted = slices.DeleteFunc(wanted, func(o order) bool { return f.sorted[o] != nil })
	if f.rebuilding != nil || f.entries == nil || f.stored != nil || len(wanted) == 0 && !f.sparse() {
		c.mu.Unlock()
		return
	}
	r := &rebuilding{done: make(chan struct{}), dirty: nameSet{}}
	f.rebuilding = r
	for o, tree := range f.sorted {
		if tree != nil {
			wanted = append(wanted, order(o))
		}
	}
	entries := make([]*entry, 0, len(f.entries))
	c.mu.Unlock()

	p := c.lockPaced(c.mu.RLocker())
	for _, e := range f.entries {
		entries = append(entries, e)
		p.step()
	}
	p.Unlock()
	if len(wanted) > 0 {
		slices.SortFunc(entries, compareNames) // a name never changes
	}
	fresh := &folder{entries: make(map[string]*entry, len(entries))}
	for run := range slices.Chunk(entries, blockSize) {
		c.moveToBlock(run)
		for _, e := range run {
			fresh.insert(e)
		}
	}
	for _, o := range wanted {
		fresh.sorted[o] = treeOf(entries, o)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	defer close(r.done)
	f.rebuilding = nil
	if r.invalid {
		return
	}
	for name := range r.dirty {
		fresh.replace(name, f.entries[name])
	}
	f.takeEntries(fresh)
}

// moveToBlock replaces entries with copies that are contiguous in memory, as are their names.
func (c *Catalog) moveToBlock(entries []*entry) {
	var text []byte
	for _, e := range entries {
		text = append(text, e.name...)
	}
	names, block := string(text), make([]entry, len(entries))
	c.mu.RLock()
	defer c.mu.RUnlock()
	for i, e := range entries {
		block[i].name, block[i].versionID = names[:len(e.name)], e.versionID
		block[i].setOlder(slices.Clone(e.olderIDs()))
		block[i].value.Store(e.value.Load())
		names, entries[i] = names[len(e.name):], &block[i]
	}
}

// noteIfSparse queues a sparse folder for [Catalog.unlockAndShrink].
func (c *Catalog) noteIfSparse(f *folder) {
	if f.sparse() && !slices.Contains(c.sparse, f) {
		c.sparse = append(c.sparse, f)
	}
}

// unlockAndShrink releases the lock, and rebuilds the folders that have become sparse.
func (c *Catalog) unlockAndShrink() {
	sparse := c.sparse
	c.sparse = nil
	c.mu.Unlock()
	for _, f := range sparse {
		c.rebuild(f)
	}
}
