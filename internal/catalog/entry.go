package catalog

import (
	"cmp"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unique"

	"github.com/tidwall/btree"

	"github.com/fsjournal/fsjournal/internal/disk"
)

// versionID identifies a version among those of its key.
type versionID struct {
	time   int64
	suffix unique.Handle[suffix]
}

// suffix is the part of a file's name after its time.
type suffix struct {
	ext string
	ttl time.Duration
}

func idOf(v disk.Version) versionID { return versionID{v.Time, unique.Make(suffix{v.Ext, v.TTL})} }

func (s versionID) of(k disk.Key) disk.Version {
	suffix := s.suffix.Value()
	return disk.Version{Key: k, Time: s.time, Ext: suffix.ext, TTL: suffix.ttl}
}

// compareIDs orders versions as their names are ordered.
func compareIDs(a, b versionID) int {
	if a.time != b.time {
		return cmp.Compare(a.time, b.time)
	}
	x, y := a.suffix.Value(), b.suffix.Value()
	return cmp.Or(strings.Compare(x.ext, y.ext), cmp.Compare(x.ttl, y.ttl))
}

// entry is a key or a subfolder. It is kept small, since every listed key has one.
type entry struct {
	// name is the key's last segment. A subfolder's ends in a slash, which makes
	// the order of names that of whole keys.
	name      string
	versionID              // the newest version
	older     *[]versionID // oldest first; nil if there is none
	value     atomic.Pointer[cachedValue]
}

func (e *entry) subfolder() bool { return e.versionID == versionID{} }

// segment returns the name of a subfolder, without its slash.
func (e *entry) segment() string { return e.name[:len(e.name)-1] }

func (e *entry) hasGarbage() bool { return e.older != nil || e.deleted() || e.suffix.Value().ttl > 0 }

func (e *entry) olderIDs() []versionID {
	if e.older == nil {
		return nil
	}
	return *e.older
}

func (e *entry) setOlder(ids []versionID) {
	switch {
	case len(ids) == 0:
		e.older = nil
	case e.older == nil:
		e.older = new(ids)
	default:
		*e.older = ids
	}
}

func (e *entry) has(s versionID) bool {
	if e == nil || e.versionID == s {
		return e != nil
	}
	_, found := slices.BinarySearchFunc(e.olderIDs(), s, compareIDs)
	return found
}

// newest returns the newest version of k. For a nil entry, that has no Ext.
func (e *entry) newest(k disk.Key) disk.Version {
	if e == nil {
		return disk.Version{Key: k}
	}
	return e.of(k)
}

func (e *entry) versions(k disk.Key) []disk.Version {
	if e == nil {
		return nil
	}
	versions := make([]disk.Version, 0, len(e.olderIDs())+1)
	for _, s := range e.olderIDs() {
		versions = append(versions, s.of(k))
	}
	return append(versions, e.of(k))
}

func (e *entry) at(k disk.Key, t int64) (v disk.Version, newer int) {
	if e.time <= t {
		return e.of(k), 0
	}
	older := e.olderIDs()
	after, _ := slices.BinarySearchFunc(older, t, func(s versionID, t int64) int { return cmp.Or(cmp.Compare(s.time, t), -1) })
	v.Key = k
	if after > 0 {
		v = older[after-1].of(k)
	}
	return v, len(older) - after + 1
}

// order selects one of a folder's two sorted indexes. A search for live keys uses the one without
// tombstones, of which a queue or a long retention may leave many.
type order int

const (
	liveNames order = iota
	everyName
)

func (e *entry) deleted() bool { return !e.subfolder() && e.of(disk.Key{}).Tombstone() }

// equal reports whether two entries of one name have the same versions. Either may be nil.
func (e *entry) equal(other *entry) bool {
	if e == nil || other == nil {
		return e == other
	}
	return e.versionID == other.versionID && slices.Equal(e.olderIDs(), other.olderIDs())
}

func compareNames(a, b *entry) int { return strings.Compare(a.name, b.name) }

// treeOf builds an index from entries that are already sorted.
func treeOf(entries []*entry, o order) *btree.BTreeG[*entry] {
	tree := btree.NewBTreeGOptions(func(a, b *entry) bool { return a.name < b.name }, btree.Options{NoLocks: true})
	for _, e := range entries {
		if o == everyName || !e.deleted() {
			tree.Load(e)
		}
	}
	return tree
}

// cursor is a position among the names in a folder that have a prefix.
type cursor struct {
	prefix, from            string
	reverse, set, inclusive bool
}

// ordered reports whether a folder can be scanned in an order.
func (f *folder) ordered(o order) bool { return f.sorted[o] != nil || f.stored != nil }

// scan calls each with the entries from a cursor on, until that returns false.
func (f *folder) scan(o order, b cursor, each func(*entry) bool) {
	pivot := b.prefix
	if b.reverse {
		pivot += "\xff" // no UTF-8 has that byte
	}
	if b.set && (b.from >= pivot) != b.reverse {
		pivot = b.from
	}
	visit := func(e *entry) bool {
		return b.set && !b.inclusive && e.name == b.from || strings.HasPrefix(e.name, b.prefix) && each(e)
	}
	switch {
	case f.stored != nil:
		f.scanStored(pivot, b.reverse, func(e *entry) bool {
			return o == liveNames && e.deleted() && strings.HasPrefix(e.name, b.prefix) || visit(e)
		})
	case b.reverse:
		f.sorted[o].Descend(&entry{name: pivot}, visit)
	default:
		f.sorted[o].Ascend(&entry{name: pivot}, visit)
	}
}
