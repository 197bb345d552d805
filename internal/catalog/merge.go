package catalog

import "strings"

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
			l.dirty[name] = struct{}{}
		}
		p.step()
	}
	p.eachEntry(f, "", func(e *entry) {
		if listed.entries[e.name] == nil {
			l.dirty[e.name] = struct{}{}
		}
	})
	l.compared = true
}

// manyDifferences is the count above which replacing all entries is faster than merging.
const manyDifferences = 4 * stepsPerHold

// merge updates f from a listing, and reports the changes that it finds.
func (c *Catalog) merge(f, listed *folder, l *listing) {
	listed.id, listed.listing = f.id, l
	c.reconcileWithLog(listed, l)
	c.addPending(f, listed, l)
	f.generation++
	f.added = 0
	defer c.noteIfSparse(f)

	if !c.inFeed(f.id, true) && (!l.compared || len(l.dirty) > manyDifferences) {
		if l.compared && c.garbage != nil { // GC finds the garbage of a first listing by its own scan
			c.garbage.Lost()
		}
		f.takeEntries(listed)
		for segment := range f.children {
			if !f.subfolders[segment] {
				f.noteVanished(segment)
			}
		}
		return
	}
	if !l.compared { // the feed has only just started
		for name := range listed.entries {
			l.dirty[name] = struct{}{}
		}
	}
	if f.entries == nil {
		f.entries = make(map[string]*entry, len(listed.entries))
	}
	for name := range l.dirty {
		e, known := listed.entries[name], f.entries[name]
		if e.equal(known) {
			continue
		}
		changed := e == nil || known == nil || e.versionID != known.versionID || len(e.olderIDs()) > len(known.olderIDs())
		if strings.HasSuffix(name, "/") || !changed {
			f.replace(name, e)
			continue
		}
		before := f.newest(name)
		f.replace(name, e)
		c.reportChange(before, f, name)
	}
}

// reconcileWithLog removes from a listing the versions that are not visible yet, and adds the logged
// ones that it may have missed.
func (c *Catalog) reconcileWithLog(listed *folder, l *listing) {
	for k, versions := range c.ahead.byKey {
		if k.Folder() == listed.id {
			for _, v := range versions {
				listed.remove(k.Leaf(), idOf(v))
			}
		}
	}
	for _, v := range l.logged {
		listed.add(v.Leaf(), idOf(v))
	}
	for segment := range l.subfolders {
		listed.addSubfolder(segment)
	}
	for v := range c.log.Unretired() {
		id := v.Folder()
		if id == listed.id {
			listed.add(v.Leaf(), idOf(v))
		}
		for segment := ""; id.Class != ""; {
			id, segment = id.Parent()
			if id == listed.id {
				listed.addSubfolder(segment)
			}
		}
	}
}
