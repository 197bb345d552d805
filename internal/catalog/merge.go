package catalog

import (
	"iter"
	"slices"
	"strings"

	"github.com/fsjournal/fsjournal/internal/listing"
)

// findDifferences marks the names on which a listing and f disagree, so that
// merging it costs only what has changed.
func (c *Catalog) findDifferences(f, listed *folder, l *listingRun) {
	p := c.lockPaced(c.mu.RLocker())
	defer p.Unlock()
	if f.entries == nil && !c.inFeed(f.id, true) {
		return
	}
	l.compared = true
	// No feed needs the differences of stored names, so their search ends once there are many.
	old, stored := f.stored, f.stored != nil || listed.stored != nil
	enough := func() bool { return stored && (len(l.dirty) > manyDifferences || f.stored != old) }
	if old == nil || listed.stored == nil {
		p.eachEntry(listed, "", func(e *entry) {
			if !enough() && !e.equal(f.peek(e.name)) {
				l.dirty[e.name] = struct{}{}
			}
		})
		p.eachEntry(f, "", func(e *entry) {
			if !enough() && listed.peek(e.name) == nil {
				l.dirty[e.name] = struct{}{}
			}
		})
		return
	}
	for _, names := range []iter.Seq[string]{slices.Values(old.changed.Keys()), listing.Differences(old.Listing, listed.stored.Listing)} {
		for name := range names {
			if !listed.peek(name).equal(f.peek(name)) {
				l.dirty[name] = struct{}{}
			}
			if p.step(); enough() {
				return
			}
		}
	}
}

// manyDifferences is the count above which replacing all entries is faster than merging.
const manyDifferences = 4 * stepsPerHold

// merge updates f from a listing, and reports the changes that it finds.
func (c *Catalog) merge(f, listed *folder, l *listingRun) {
	listed.id, listed.listing = f.id, l
	c.reconcileWithLog(listed, l)
	c.addPending(f, listed, l)
	f.generation++
	f.added = 0
	defer c.noteIfSparse(f)

	replaceAll := !c.inFeed(f.id, true) && (!l.compared || len(l.dirty) > manyDifferences)
	if !replaceAll {
		c.mergeDifferences(f, listed, l)
	}
	if l.compared && (replaceAll || f.damaged() || listed.damaged()) { // GC finds the garbage of a first listing by its own scan
		c.lostGarbage()
	}
	if !replaceAll && f.stored == nil && listed.stored == nil {
		return
	}
	if f.takeEntries(listed); f.stored != nil {
		c.large[f] = struct{}{}
	}
	for segment := range f.children {
		if !f.subfolders[segment] && f.peek(segment+"/") == nil {
			f.noteVanished(segment)
		}
	}
}

func (c *Catalog) mergeDifferences(f, listed *folder, l *listingRun) {
	if !l.compared { // the feed has only just started
		for name := range listed.entries {
			l.dirty[name] = struct{}{}
		}
	}
	if f.entries == nil {
		f.entries = make(map[string]*entry, len(listed.entries))
	}
	for name := range l.dirty {
		e, known := listed.peek(name), f.peek(name)
		if e.equal(known) || listed.damaged() {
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
func (c *Catalog) reconcileWithLog(listed *folder, l *listingRun) {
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
