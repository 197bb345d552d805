package catalog

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/btree"
)

// rebuilding gathers what happens to a folder while it is being rebuilt.
type rebuilding struct {
	done    chan struct{}
	touched nameSet
	spoiled bool // a listing has replaced the entries
}

type nameSet map[string]struct{}

func compareNames(a, b *entry) int { return strings.Compare(a.name, b.name) }

// treeOf takes sorted entries.
func treeOf(entries []*entry, o order) *btree.BTreeG[*entry] {
	tree := btree.NewBTreeGOptions(func(a, b *entry) bool { return a.name < b.name }, btree.Options{NoLocks: true})
	for _, e := range entries {
		if o == everyName || !e.deleted() {
			tree.Load(e)
		}
	}
	return tree
}

// sort gives a folder an order, unless it is listed afresh meanwhile.
func (c *Catalog) sort(ctx context.Context, f *folder, o order) error {
	c.mu.Lock()
	running, large := f.rebuilding, len(f.entries) > stepsPerHold
	switch live := f.sorted[liveNames]; {
	case running != nil || f.sorted[o] != nil:
	case live != nil && live.Len() == len(f.entries): // there is no tombstone
		f.sorted[o] = live.Copy()
	case !large:
		f.sorted[o] = treeOf(slices.SortedFunc(maps.Values(f.entries), compareNames), o)
	}
	c.mu.Unlock()
	if running != nil {
		select {
		case <-running.done:
		case <-ctx.Done():
		}
	} else if large {
		c.rebuild(f, o)
	}
	return ctx.Err()
}

// rebuild copies a folder's entries into new memory, in the orders that it has and
// any that it is to get. That frees what removed entries have left in maps and
// blocks. It also puts sorted entries side by side, without which a search of a
// large folder would wait for memory twice for every key.
//
// It holds the lock only briefly at a time, and at the end copies again the entries
// that have changed meanwhile.
func (c *Catalog) rebuild(f *folder, wanted ...order) {
	c.mu.Lock()
	wanted = slices.DeleteFunc(wanted, func(o order) bool { return f.sorted[o] != nil })
	if f.rebuilding != nil || f.entries == nil || len(wanted) == 0 && !f.sparse() {
		c.mu.Unlock()
		return
	}
	r := &rebuilding{done: make(chan struct{}), touched: nameSet{}}
	f.rebuilding = r
	for o, tree := range f.sorted {
		if tree != nil {
			wanted = append(wanted, order(o))
		}
	}
	entries := make([]*entry, 0, len(f.entries))
	c.mu.Unlock()

	p := c.lockPaced(c.mu.RLocker())
	p.eachEntry(f, "", func(e *entry) { entries = append(entries, e) })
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
	if r.spoiled {
		return
	}
	for name := range r.touched {
		fresh.replace(name, f.entries[name])
	}
	f.adopt(fresh)
}

// moveToBlock replaces entries with copies that are side by side, as are their names.
func (c *Catalog) moveToBlock(entries []*entry) {
	var text []byte
	for _, e := range entries {
		text = append(text, e.name...)
	}
	names, block := string(text), make([]entry, len(entries))
	c.mu.RLock()
	defer c.mu.RUnlock()
	for i, e := range entries {
		block[i].name, block[i].stamp = names[:len(e.name)], e.stamp
		block[i].setOlder(slices.Clone(e.olderStamps()))
		block[i].value.Store(e.value.Load())
		names, entries[i] = names[len(e.name):], &block[i]
	}
}
