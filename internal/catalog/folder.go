package catalog

import (
	"cmp"
	"slices"
	"strings"
	"sync/atomic"
	"unique"

	"github.com/tidwall/btree"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// stamp is a version without its key.
type stamp struct {
	time int64
	ext  unique.Handle[string]
}

func stampOf(v disk.Version) stamp { return stamp{v.Time, unique.Make(v.Ext)} }

func (s stamp) of(k disk.Key) disk.Version {
	return disk.Version{Key: k, Time: s.time, Ext: s.ext.Value()}
}

// compareStamps orders versions as their names are ordered.
func compareStamps(a, b stamp) int {
	if a.time != b.time {
		return cmp.Compare(a.time, b.time)
	}
	return strings.Compare(a.ext.Value(), b.ext.Value())
}

// blockSize is how many entries are allocated together.
const blockSize = 256

// entry is a key, or a subfolder. There is one for every listed key, so it is small.
type entry struct {
	// name is the key's last segment. A subfolder's ends in a slash, which makes
	// the order of names that of whole keys.
	name  string
	stamp          // the newest version
	older *[]stamp // oldest first; nil if there is none
	value atomic.Pointer[value]
}

func (e *entry) subfolder() bool { return e.stamp == stamp{} }

// segment returns the name of a subfolder, without its slash.
func (e *entry) segment() string { return e.name[:len(e.name)-1] }

func (e *entry) garbage() bool { return e.older != nil || e.deleted() }

func (e *entry) olderStamps() []stamp {
	if e.older == nil {
		return nil
	}
	return *e.older
}

func (e *entry) setOlder(stamps []stamp) {
	switch {
	case len(stamps) == 0:
		e.older = nil
	case e.older == nil:
		e.older = new(stamps)
	default:
		*e.older = stamps
	}
}

func (e *entry) has(s stamp) bool {
	if e == nil || e.stamp == s {
		return e != nil
	}
	_, found := slices.BinarySearchFunc(e.olderStamps(), s, compareStamps)
	return found
}

func (e *entry) versions(k disk.Key) []disk.Version {
	if e == nil {
		return nil
	}
	versions := make([]disk.Version, 0, len(e.olderStamps())+1)
	for _, s := range e.olderStamps() {
		versions = append(versions, s.of(k))
	}
	return append(versions, e.of(k))
}

func (e *entry) at(k disk.Key, t int64) (v disk.Version, newer int) {
	if e.time <= t {
		return e.of(k), 0
	}
	older := e.olderStamps()
	after, _ := slices.BinarySearchFunc(older, t, func(s stamp, t int64) int { return cmp.Or(cmp.Compare(s.time, t), -1) })
	v.Key = k
	if after > 0 {
		v = older[after-1].of(k)
	}
	return v, len(older) - after + 1
}

// folder is a node in the tree of folders that have been used.
type folder struct {
	id       disk.Folder
	path     string
	parent   *folder
	children map[string]*folder
	vanished map[string]bool // the segments of children that have ceased to be subfolders
	detached int             // children that have been deleted from those maps

	entries    map[string]*entry        // nil until listed; kept when stale, to compare with
	subfolders map[string]bool          // the segments of the entries that are subfolders
	sorted     [2]*btree.BTreeG[*entry] // each nil until searched
	until      moment                   // when entries expire; 0 if they are stale
	used       moment                   // when it was last loaded
	settled    vfs.Info                 // the folder when listed, if it had long been still
	listing    *listing                 // set while it is being listed
	rebuilding *rebuilding              // set while it is being rebuilt
	generation uint32                   // counts its listings, each of which outdates the cached values
	added      int                      // versions from the log since it was listed
	removed    int                      // entries that may still take up memory
	watched    bool                     // as are all folders above it
}

// touch tells the work under way on a folder that an entry is changing.
func (f *folder) touch(name string) {
	if f.listing != nil {
		f.listing.touched[name] = struct{}{}
	}
	if f.rebuilding != nil {
		f.rebuilding.touched[name] = struct{}{}
	}
}

func (f *folder) insert(e *entry) *entry {
	f.touch(e.name)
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

// replace gives a name the versions of another folder's entry, or none for nil.
func (f *folder) replace(name string, with *entry) {
	if old := f.entries[name]; old != nil {
		f.drop(old)
	}
	if with != nil {
		e := &entry{name: strings.Clone(name), stamp: with.stamp}
		e.setOlder(slices.Clone(with.olderStamps()))
		f.insert(e)
	}
}

// adopt takes over all the entries of another node.
func (f *folder) adopt(other *folder) {
	f.entries, f.subfolders, f.sorted, f.removed = other.entries, other.subfolders, other.sorted, other.removed
	if f.rebuilding != nil {
		f.rebuilding.spoiled = true
	}
}

// order is which of a folder's names are sorted. Searches of the present pass
// over no tombstones, however many a queue or a class's retention leaves.
type order int

const (
	liveNames order = iota
	everyName
)

func (e *entry) deleted() bool { return !e.subfolder() && e.of(disk.Key{}).Tombstone() }

// restamp gives an entry another newest version.
func (f *folder) restamp(e *entry, s stamp, wasLive bool) {
	e.stamp = s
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
	f.touch(e.name)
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
	if f.entries != nil && !f.subfolders[segment] {
		f.insert(&entry{name: segment + "/"})
	}
}

// noteVanished lets feeds find a child whose folder has gone, to report its keys.
func (f *folder) noteVanished(segment string) {
	if f.children[segment] == nil {
		return
	}
	if f.vanished == nil {
		f.vanished = map[string]bool{}
	}
	f.vanished[strings.Clone(segment)] = true
}

func (f *folder) add(leaf string, s stamp) *entry {
	e := f.entries[leaf]
	if e == nil {
		return f.insert(&entry{name: strings.Clone(leaf), stamp: s})
	}
	f.touch(e.name)
	if order := compareStamps(s, e.stamp); order > 0 {
		e.setOlder(append(e.olderStamps(), e.stamp))
		f.restamp(e, s, !e.deleted())
	} else if i, found := slices.BinarySearchFunc(e.olderStamps(), s, compareStamps); order < 0 && !found {
		e.setOlder(slices.Insert(e.olderStamps(), i, s))
	}
	return e
}

func (f *folder) remove(leaf string, s stamp) {
	e := f.entries[leaf]
	if e == nil {
		return
	}
	f.touch(e.name)
	older := e.olderStamps()
	switch i, found := slices.BinarySearchFunc(older, s, compareStamps); {
	case found && i < len(older)/2: // GC goes oldest first, so close the gap from that side
		copy(older[1:], older[:i])
		e.setOlder(older[1:])
	case found:
		e.setOlder(slices.Delete(older, i, i+1))
	case s != e.stamp:
	case len(older) == 0:
		f.drop(e)
	default:
		f.restamp(e, older[len(older)-1], !e.deleted())
		e.setOlder(older[:len(older)-1])
	}
}

// newest returns a key's newest version, which has no Ext if there is none.
func (f *folder) newest(leaf string) disk.Version {
	if e := f.entries[leaf]; e != nil {
		return e.of(f.id.Key(leaf))
	}
	return disk.Version{Key: f.id.Key(leaf)}
}

func (f *folder) expire() {
	f.until = 0
	for _, child := range f.children {
		child.expire()
	}
}
