package simfs

import (
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// Cut returns a disk that a power cut could leave now, and leaves d as it is.
// The same state and seed give the same disk.
//
// Seed 0 loses all that was not flushed. Seed 1 keeps every unflushed removal
// and nothing else; 2 keeps the changes to folders and no data; 3 keeps all but
// removals. Any other decides each write, link and unlink by itself, and tears
// writes.
func (d *Disk) Cut(seed uint64) *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.recordAllMappedWrites()
	c := cut{rng: rand.New(rand.NewPCG(seed, d.lastInode)), done: map[*node]*node{}}
	if seed < FixedCuts {
		c.odds = fixedOdds[seed]
	} else {
		c.odds = odds{c.anyOdds(), c.anyOdds(), c.anyOdds(), c.anyOdds() / 2}
	}
	next := d.withRoot(c.node(d.root))
	next.boots++
	return next
}

// FixedCuts is how many seeds of [Disk.Cut] have a fixed meaning.
const FixedCuts = 4

var fixedOdds = [FixedCuts]odds{{}, {unlink: 1}, {link: 1, unlink: 1}, {link: 1, write: 1}}

// odds are the chances that an unflushed change is kept, and that a kept write is torn.
type odds struct{ link, unlink, write, tear float64 }

type cut struct {
	rng  *rand.Rand
	odds odds
	done map[*node]*node // nil for a file that is lost whatever names it
}

func (c *cut) anyOdds() float64 { return [...]float64{0.1, 0.5, 0.5, 0.9, 1}[c.rng.IntN(5)] }

func (c *cut) chance(p float64) bool { return c.rng.Float64() < p }

func (c *cut) node(n *node) *node {
	if next, ok := c.done[n]; ok {
		return next
	}
	if n.linkUnflushed && !c.chance(c.odds.link) {
		c.done[n] = nil
		return nil
	}
	next := &node{info: n.info, attr: c.attr(n)}
	next.flushedAttr = next.attr
	c.done[n] = next
	if !c.chance(c.odds.write) {
		next.info.ModTime = n.flushedModTime
	}
	next.flushedModTime = next.info.ModTime
	if n.info.Kind == vfs.Dir {
		next.entries = c.entries(n)
		next.flushedEntries = maps.Clone(next.entries)
	} else {
		next.cached = c.content(n)
		next.flushed = next.cached.clone()
	}
	return next
}

func (c *cut) attr(n *node) string {
	if n.attr != n.flushedAttr && c.chance(c.odds.write) {
		return n.attr
	}
	return n.flushedAttr
}

func (c *cut) entries(dir *node) map[string]entry {
	// A name cannot be reused on the disk before the rename that freed it is there.
	var kept []change
	reused := map[string]bool{}
	for _, ch := range slices.Backward(dir.changes) {
		p := c.odds.link
		if ch[0].node == nil {
			p = c.odds.unlink
		}
		if c.chance(p) || slices.ContainsFunc(ch, func(e entry) bool { return reused[e.key] }) {
			kept = append(kept, ch)
			for _, e := range ch {
				reused[e.key] = true
			}
		}
	}
	entries := maps.Clone(dir.flushedEntries)
	for _, ch := range slices.Backward(kept) {
		ch.applyTo(entries)
	}
	for _, e := range sorted(entries) {
		e.node = c.node(e.node)
		change{e}.applyTo(entries)
	}
	return entries
}

func (c *cut) content(n *node) content {
	data := n.flushed.clone()
	for _, e := range n.edits {
		switch {
		case !c.chance(c.odds.write):
		case e.data != nil && c.chance(c.odds.tear):
			data.write(c.tear(&data, e), e.off)
		default:
			data.apply(e)
		}
	}
	if n.wasMapped && len(n.edits) > 0 && c.chance(c.odds.tear) {
		noise := make([]byte, data.size)
		for i := range noise {
			noise[i] = byte(c.rng.Uint32())
		}
		data.write(noise, 0)
	}
	return data
}

// tear returns what reaches the disk of a write that was under way. One stretch
// of it, at the start, the end, between or throughout, keeps the old bytes or
// turns to zeros or garbage.
func (c *cut) tear(disk *content, e edit) []byte {
	old := make([]byte, len(e.data))
	existed := disk.read(old, e.off)
	from, to := 0, len(old)
	if c.chance(0.6) {
		from = c.rng.IntN(to)
	}
	if c.chance(0.4) {
		to = from + 1 + c.rng.IntN(to-from)
	}
	torn := slices.Clone(e.data)
	switch c.rng.IntN(4) {
	case 0:
		return torn[:max(from, 1)]
	case 1:
		copy(torn[from:to], old[from:to])
	default:
		mask := byte(c.rng.IntN(2) * 0xff)
		for i := from; i < to; i++ {
			if i >= existed || torn[i] != old[i] {
				torn[i] = byte(c.rng.Uint32()) & mask
			}
		}
	}
	return torn
}
