package catalog

import (
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/btree"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/internal/wal"
)

// blockSize is how many entries are allocated together.
const blockSize = 256

// folder is a node in the tree of folders that have been used.
type folder struct {
	id       disk.Folder
	path     string
	parent   *folder
	children map[string]*folder
	vanished map[string]bool // children that have been removed from disk, by segment
	detached int             // children that have been deleted from those maps

	entries       map[string]*entry        // nil until listed; kept when stale, to compare with
	stored        *stored                  // nil if entries has every name
	subfolders    map[string]bool          // the segments of the entries that are subfolders
	sorted        [2]*btree.BTreeG[*entry] // each nil until searched
	expires       monoTime                 // when the listing expires; 0 if it is stale
	used          monoTime                 // when it was last loaded
	stableStat    vfs.Info                 // its stat when listed, if it had not changed for some seconds
	listing       *listingRun              // set while it is being listed
	rebuilding    *rebuilding              // set while it is being rebuilt
	generation    uint32                   // counts its listings; each one invalidates the cached values
	skips         uint32                   // the catalog's count when it was last loaded
	added         int                      // versions from the log since it was listed
	removed       int                      // entries that may still take up memory
	watchNumber   uint64                   // the catalog's count of watches when its own began
	watched       bool                     // if so, its ancestors are watched too
	staysInMemory bool                     // it has many names, and no stored listing could be had
}

// markDirty notes that an entry is changing. If the name has one, that must be in memory.
func (f *folder) markDirty(name string) {
	if f.stored != nil {
		f.stored.changed.Insert(name)
	}
	if f.listing != nil {
		f.listing.dirty[name] = struct{}{}
	}
	if f.rebuilding != nil {
		f.rebuilding.dirty[name] = struct{}{}
	}
}

func (f *folder) insert(e *entry) *entry {
	f.markDirty(e.name)
	return f.put(e)
}

func (f *folder) put(e *entry) *entry {
	f.entries[e.name] = e
	if f.sorted[everyName] != nil {
		f.sorted[everyName].Set(e)
	}
	if f.sorted[liveNames] != nil && !e.deleted() {
		f.sorted[liveNames].Set(e)
	}
	if e.subfolder() {
		if f.subfolders == nil {
			f.subfolders = map[string]bool{}
		}
		f.subfolders[e.segment()] = true
		delete(f.vanished, e.segment())
	}
	return e
}

// replace sets a name's versions to those of another folder's entry. A nil entry removes the name.
func (f *folder) replace(name string, with *entry) {
	if old := f.entry(name); old != nil {
		f.drop(old)
	}
	if with != nil {
		e := &entry{name: strings.Clone(name), versionID: with.versionID}
		e.setOlder(slices.Clone(with.olderIDs()))
		f.insert(e)
	}
}

// takeEntries replaces all entries with those of another node.
func (f *folder) takeEntries(other *folder) {
	if f.stored != nil {
		f.stored.Close()
	}
	f.stored, other.stored = other.stored, nil
	f.entries, f.subfolders, f.sorted, f.removed = other.entries, other.subfolders, other.sorted, other.removed
	if f.rebuilding != nil {
		f.rebuilding.invalid = true
	}
}

// setNewest replaces an entry's newest version.
func (f *folder) setNewest(e *entry, s versionID, wasLive bool) {
	e.versionID = s
	e.value.Store(nil)
	switch live := f.sorted[liveNames]; {
	case live == nil || wasLive != e.deleted():
	case wasLive:
		live.Delete(e)
	default:
		live.Set(e)
	}
}

func (f *folder) drop(e *entry) {
	f.markDirty(e.name)
	delete(f.entries, e.name)
	f.removed++
	if e.subfolder() {
		delete(f.subfolders, e.segment())
		f.noteVanished(e.segment())
	}
	for _, sorted := range f.sorted {
		if sorted != nil {
			sorted.Delete(e)
		}
	}
}

func (f *folder) addSubfolder(segment string) {
	if f.listing != nil {
		f.listing.subfolders[segment] = true
	}
	if f.entries != nil && !f.subfolders[segment] && f.entry(segment+"/") == nil {
		f.insert(&entry{name: segment + "/"})
	}
}

// noteVanished remembers a child whose folder was removed, so that feeds can report its keys as
// deleted.
func (f *folder) noteVanished(segment string) {
	if f.children[segment] == nil {
		return
	}
	if f.vanished == nil {
		f.vanished = map[string]bool{}
	}
	f.vanished[strings.Clone(segment)] = true
}

func (f *folder) add(leaf string, s versionID) *entry {
	e := f.entry(leaf)
	if e == nil {
		return f.insert(&entry{name: strings.Clone(leaf), versionID: s})
	}
	f.markDirty(e.name)
	if order := compareIDs(s, e.versionID); order > 0 {
		e.setOlder(append(e.olderIDs(), e.versionID))
		f.setNewest(e, s, !e.deleted())
	} else if i, found := slices.BinarySearchFunc(e.olderIDs(), s, compareIDs); order < 0 && !found {
		e.setOlder(slices.Insert(e.olderIDs(), i, s))
	}
	return e
}

func (f *folder) remove(leaf string, s versionID) {
	e := f.entry(leaf)
	if e == nil {
		return
	}
	f.markDirty(e.name)
	older := e.olderIDs()
	switch i, found := slices.BinarySearchFunc(older, s, compareIDs); {
	case found && i < len(older)/2: // GC goes oldest first, so close the gap from that side
		copy(older[1:], older[:i])
		e.setOlder(older[1:])
	case found:
		e.setOlder(slices.Delete(older, i, i+1))
	case s != e.versionID:
	case len(older) == 0:
		f.drop(e)
	default:
		f.setNewest(e, older[len(older)-1], !e.deleted())
		e.setOlder(older[:len(older)-1])
	}
}

// newest returns a key's newest version, which has no Ext if there is none.
func (f *folder) newest(leaf string) disk.Version { return f.peek(leaf).newest(f.id.Key(leaf)) }

func (f *folder) expire() {
	f.expires = 0
	for _, child := range f.children {
		child.expire()
	}
}

// listingRun records what happens to a folder while it is being listed. A directory listing is not
// atomic: it can miss both a new version and the old one that GC then removes.
type listingRun struct {
	done       chan struct{}
	logged     []disk.Version
	pending    []wal.PendingVersion // when it began
	subfolders map[string]bool
	fsEvents   []vfs.Event
	dirty      nameSet // once compared, every name on which the listing and the node may differ
	compared   bool
	invalid    bool // changes were missed
}

func (f *folder) markStale() {
	f.expires, f.stableStat = 0, (vfs.Info{})
	if f.listing != nil {
		f.listing.invalid = true
	}
}

// rebuilding records what happens to a folder while it is being rebuilt.
type rebuilding struct {
	done    chan struct{}
	dirty   nameSet
	invalid bool // a listing has replaced the entries
}

type nameSet map[string]struct{}

func (f *folder) inUse() bool { return f.watched || f.listing != nil || f.rebuilding != nil }

// detachIfEmpty frees a node that has no entries and no children.
func (f *folder) detachIfEmpty() {
	parent := f.parent
	if parent == nil || f.inUse() || f.stored != nil || len(f.entries) > 0 || len(f.children) > 0 {
		return
	}
	_, segment := f.id.Parent()
	if parent.children[segment] != f {
		return
	}
	delete(parent.children, segment)
	delete(parent.vanished, segment)
	parent.detached++
	if mostlyFree(parent.detached, len(parent.children)) {
		parent.children, parent.detached = maps.Collect(maps.All(parent.children)), 0
		parent.vanished = maps.Collect(maps.All(parent.vanished))
	}
}

// mostlyFree reports whether a map is worth copying to free memory. Go maps never shrink.
func mostlyFree(removed, left int) bool { return removed >= blockSize && removed > 2*left }

// sparse reports whether removed entries may take up most of a folder's memory.
func (f *folder) sparse() bool { return f.stored == nil && mostlyFree(f.removed, len(f.entries)) }
