package catalog

import (
	"slices"
	"strings"
)

// findDifferences marks the names on which a listing and f disagree, so that
// merging it costs only what has changed.
func (c *Catalog) findDifferences(f, listed *folder, l *listing) {
	p := c.lockPaced(c.mu.RLocker())
	defer p.Unlock()
	if f.entries == nil && !c.inFeed(f.id, true) {
		return
	}
	for name, e := range listed.entries {
		if !e.equal(f.entries[name]) {
			l.touched[name] = struct{}{}
		}
		p.step()
	}
	p.eachEntry(f, "", func(e *entry) {
		if listed.entries[e.name] == nil {
			l.touched[e.name] = struct{}{}
		}
	})
	l.compared = true
}

// manyDifferences is how many make it quicker to take a listing whole.
const manyDifferences = 4 * stepsPerHold

// merge gives f the entries of a listing, and reports what was not known.
func (c *Catalog) merge(f, listed *folder, l *listing) {
	listed.id, listed.listing = f.id, l
	c.correct(listed, l)
	f.generation++
	f.added = 0
	defer c.noteIfSparse(f)

	if !c.inFeed(f.id, true) && (!l.compared || len(l.touched) > manyDifferences) {
		if l.compared && c.garbage != nil { // GC finds the garbage of a first listing by its own scan
			c.garbage.Lost()
		}
		f.adopt(listed)
		for segment := range f.children {
			if !f.subfolders[segment] {
				f.noteVanished(segment)
			}
		}
		return
	}
	if !l.compared { // the feed has only just started
		for name := range listed.entries {
			l.touched[name] = struct{}{}
		}
	}
	if f.entries == nil {
		f.entries = make(map[string]*entry, len(listed.entries))
	}
	for name := range l.touched {
		e, known := listed.entries[name], f.entries[name]
		if e.equal(known) {
			continue
		}
		news := e == nil || known == nil || e.stamp != known.stamp || len(e.olderStamps()) > len(known.olderStamps())
		if strings.HasSuffix(name, "/") || !news {
			f.replace(name, e)
			continue
		}
		before := f.newest(name)
		f.replace(name, e)
		c.changed(before, f, name)
	}
}

// correct makes a listing agree with the log.
func (c *Catalog) correct(listed *folder, l *listing) {
	for k, versions := range c.ahead.byKey {
		if k.Folder() == listed.id {
			for _, v := range versions {
				listed.remove(k.Leaf(), stampOf(v))
			}
		}
	}
	for _, v := range l.logged {
		listed.add(v.Leaf(), stampOf(v))
	}
	for segment := range l.subfolders {
		listed.addSubfolder(segment)
	}
	for v := range c.log.Unretired() {
		id := v.Folder()
		if id == listed.id {
			listed.add(v.Leaf(), stampOf(v))
		}
		for segment := ""; id.Class != ""; {
			id, segment = id.Parent()
			if id == listed.id {
				listed.addSubfolder(segment)
			}
		}
	}
}

// equal reports whether two entries of one name have the same versions. Either may be nil.
func (e *entry) equal(other *entry) bool {
	if e == nil || other == nil {
		return e == other
	}
	return e.stamp == other.stamp && slices.Equal(e.olderStamps(), other.olderStamps())
}
