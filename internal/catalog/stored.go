package catalog

import (
	"slices"
	"strings"
	"unique"

	"github.com/tidwall/btree"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/listing"
)

const (
	// maxChanged is how many keys may change in a large folder before it is loaded again, which frees them.
	maxChanged = 1 << 16
	// spareLoaded is how many entries without a cached value may stay in memory.
	spareLoaded = 4096
)

// stored is the names of a large folder, which stay on disk. The folder's entries in memory are only
// those that have changed since, or that have been loaded to hold a cached value.
//
// A feed compares a folder with its later listings, so every folder that it covers is wholly in memory.
type stored struct {
	*listing.Listing
	changed btree.Set[string] // the names for which only the folder's entries count
	loaded  []*entry          // since the last eviction, or kept by it
	kept    int
	keepAll bool // the folder is being loaded whole
}

// damaged reports whether the stored names have failed a read. What f has said since means nothing.
func (f *folder) damaged() bool { return f.stored != nil && f.stored.Damaged() }

// peek returns a name's entry, or nil. It changes nothing, so the entry may be a copy.
func (f *folder) peek(name string) *entry {
	if e := f.entries[name]; e != nil || f.stored == nil {
		return e
	}
	return f.stored.read(name)
}

func (s *stored) read(name string) (e *entry) {
	if s.changed.Contains(name) {
		return nil
	}
	s.Each(name, false, func(found string, versions []listing.Version) bool {
		if found == name {
			e = new(entry)
			new(idMaker).fill(e, strings.Clone(name), versions)
		}
		return false
	})
	return e
}

// entry is peek for a caller that may change the entry. It needs the write lock.
func (f *folder) entry(name string) *entry {
	e := f.entries[name]
	if e == nil && f.stored != nil {
		if e = f.stored.read(name); e != nil {
			f.put(e)
			f.stored.loaded = append(f.stored.loaded, e)
		}
	}
	return e
}

// evictLoaded frees the entries that have neither changed nor a cached value, once there are many.
func (f *folder) evictLoaded() {
	s := f.stored
	if s.keepAll || len(s.loaded) < s.kept+max(spareLoaded, s.kept/4) {
		return
	}
	s.loaded = slices.DeleteFunc(s.loaded, func(e *entry) bool {
		if v := e.value.Load(); v != nil && v.data.Load() != nil {
			return false
		}
		if !s.changed.Contains(e.name) {
			delete(f.entries, e.name)
			if e.subfolder() {
				delete(f.subfolders, e.segment())
			}
		}
		return true
	})
	s.kept = len(s.loaded)
}

// reloadIfGrown has a folder's next use load it again, if that would free many entries.
func (c *Catalog) reloadIfGrown(f *folder) {
	if f.added <= maxChanged || f.staysInMemory || f.listing != nil {
		return
	}
	held := len(f.entries)
	if f.stored != nil {
		held = f.stored.changed.Len()
	}
	if held > maxChanged && !c.inFeed(f.id, false) {
		f.markStale()
	}
}

// idMaker spares most versions the cost of interning their suffix.
type idMaker struct {
	last   suffix
	handle unique.Handle[suffix]
}

func (m *idMaker) id(time int64, s suffix) versionID {
	if s != m.last {
		m.last, m.handle = s, unique.Make(s)
	}
	return versionID{time, m.handle}
}

func (m *idMaker) fill(e *entry, name string, versions []listing.Version) {
	e.name, e.versionID, e.older = name, versionID{}, nil
	for i, v := range versions {
		if i > 0 {
			e.setOlder(append(e.olderIDs(), e.versionID))
		}
		e.versionID = m.id(v.Time, suffix{v.Ext, v.TTL})
	}
}

// scanStored is [folder.scan] for stored names. An entry is valid only during the call.
func (f *folder) scanStored(pivot string, reverse bool, each func(*entry) bool) {
	changed, more := f.stored.changed.Iter(), true
	pending := changed.Seek(pivot)
	next := changed.Next
	if reverse {
		next = changed.Prev
		if !pending {
			pending = changed.Last()
		} else if changed.Key() != pivot {
			pending = changed.Prev()
		}
	}
	nextChanged := func() {
		e := f.entries[changed.Key()]
		pending, more = next(), e == nil || each(e)
	}
	var ids idMaker
	var e entry
	f.stored.Each(pivot, reverse, func(name string, versions []listing.Version) bool {
		for more && pending && changed.Key() != name && changed.Key() < name != reverse {
			nextChanged()
		}
		if more && pending && changed.Key() == name {
			nextChanged()
		} else if more {
			ids.fill(&e, name, versions)
			more = each(&e)
		}
		return more
	})
	for more && pending && !f.damaged() {
		nextChanged()
	}
}

// loadWhole brings all of a folder's stored names into memory.
func (c *Catalog) loadWhole(f *folder) {
	p := c.lockPaced(&c.mu)
	defer p.Unlock()
	s := f.stored
	if s == nil {
		return
	}
	s.keepAll = true
	for at, more := (cursor{}), true; more; {
		var block []entry
		f.scan(everyName, at, func(e *entry) bool {
			if at.set, at.from = true, e.name; f.entries[e.name] == nil {
				if block == nil {
					block = make([]entry, 0, stepsPerHold)
				}
				block = append(block, entry{name: strings.Clone(e.name), versionID: e.versionID, older: e.older})
			}
			return len(block) < stepsPerHold
		})
		for i := range block {
			f.put(&block[i])
		}
		if more = len(block) == stepsPerHold; more {
			p.yield()
		}
		if f.stored != s {
			return // a listing into memory has replaced it
		}
	}
	if f.listing != nil {
		f.markStale() // it may have been compared only in part
	}
	if f.damaged() {
		f.takeEntries(new(folder))
		f.markStale()
		c.lostGarbage()
		return
	}
	s.Close()
	f.stored = nil
}

// eachLarge visits the folders from f down that may be large.
func (p *pacer) eachLarge(f *folder, visit func(*folder)) {
	if f.stored != nil || len(f.entries) > spareLoaded {
		visit(f)
	}
	for _, child := range f.children {
		p.eachLarge(child, visit)
		p.step()
	}
}

// KeepListings makes sure that the large folders in the catalog have stored listings, as far as this handle can.
func (c *Catalog) KeepListings() {
	var large []disk.Folder
	p := c.lockPaced(c.mu.RLocker())
	p.eachLarge(c.root, func(f *folder) { large = append(large, f.id) })
	p.Unlock()
	for _, id := range large {
		c.listings.Keep(id)
	}
}
