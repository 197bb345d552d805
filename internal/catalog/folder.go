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
	if v.Key = k; after > 0 {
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

	entries    map[string]*entry        // nil until listed; kept when stale, to compare with
	subfolders map[string]bool          // the segments of the entries that are subfolders
	sorted     [2]*btree.BTreeG[*entry] // each nil until searched
	until      moment                   // when entries expire; 0 if they are stale
	used       moment                   // when it was last loaded
	settled    vfs.Info                 // the folder when listed, if it had long been still
	listing    *listing                 // set while it is being listed
	watched    bool                     // as are all folders above it
}

func (f *folder) insert(e *entry) *entry {
	if f.entries[e.name] = e; f.sorted[everyName] != nil {
		f.sorted[everyName].Set(e)
	}
	f.restamp(e, e.stamp, false)
	return e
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
	delete(f.entries, e.name)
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
	if f.entries == nil || f.subfolders[segment] {
		return
	}
	if f.subfolders == nil {
		f.subfolders = map[string]bool{}
	}
	e := f.insert(&entry{name: segment + "/"})
	f.subfolders[e.name[:len(segment)]] = true
}

func (f *folder) add(leaf string, s stamp) *entry {
	e := f.entries[leaf]
	if e == nil {
		return f.insert(&entry{name: strings.Clone(leaf), stamp: s})
	}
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

func (f *folder) sort(o order) {
	entries := make([]*entry, 0, len(f.entries))
	for _, e := range f.entries {
		if o == everyName || !e.deleted() {
			entries = append(entries, e)
		}
	}
	slices.SortFunc(entries, func(a, b *entry) int { return strings.Compare(a.name, b.name) })
	if len(entries) == len(f.entries) && len(entries) >= scattered && f.sorted == [2]*btree.BTreeG[*entry]{} {
		f.gather(entries)
	}
	f.sorted[o] = btree.NewBTreeGOptions(func(a, b *entry) bool { return a.name < b.name }, btree.Options{NoLocks: true})
	for _, e := range entries {
		f.sorted[o].Load(e)
	}
}

// scattered is how many entries outgrow the processor's caches. In the order of
// a listing, a search would then wait for memory twice for every key.
const scattered = 1 << 17

// gather moves all of a folder's entries, and their names, side by side in the
// given order. Their cached values are dropped.
func (f *folder) gather(entries []*entry) {
	f.entries = make(map[string]*entry, len(entries))
	var text []byte
	for run := range slices.Chunk(entries, blockSize) {
		text = text[:0]
		for _, e := range run {
			text = append(text, e.name...)
		}
		names, block := string(text), make([]entry, len(run))
		for i, e := range run {
			block[i].name, block[i].stamp, block[i].older = names[:len(e.name)], e.stamp, e.older
			names, run[i] = names[len(e.name):], &block[i]
			f.entries[block[i].name] = &block[i]
		}
	}
}

func (f *folder) expire() {
	f.until = 0
	for _, child := range f.children {
		child.expire()
	}
}

// evict reports whether nothing is left of the node.
func (f *folder) evict(idleSince moment) bool {
	for segment, child := range f.children {
		if child.evict(idleSince) {
			delete(f.children, segment)
		}
	}
	if f.watched || f.listing != nil || max(f.used, f.until) > idleSince {
		return false
	}
	f.entries, f.subfolders, f.until, f.settled = nil, nil, 0, vfs.Info{}
	clear(f.sorted[:])
	return len(f.children) == 0
}
