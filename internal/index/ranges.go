package index

import "github.com/tidwall/btree"

// ranges is the union of some spans. The zero value is empty.
type ranges struct {
	disjoint *btree.BTreeG[interval] // by their starts
}

// interval is the entries from one, and before another.
type interval struct{ from, to entry }

// successor returns the first place after an entry.
func successor(e entry) entry { return place(e.tuple, e.row.Name+"\x00") }

func (rs *ranges) add(s span) {
	added := interval{s.last, s.after}
	if !s.reverse {
		added = interval{successor(s.after), successor(s.last)}
	}
	if compareEntries(added.from, added.to) >= 0 {
		return
	}
	if rs.disjoint == nil {
		rs.disjoint = btree.NewBTreeGOptions(func(a, b interval) bool { return compareEntries(a.from, b.from) < 0 }, btree.Options{NoLocks: true})
	}
	for {
		other, ok := rs.lastFrom(added.to)
		if !ok || compareEntries(other.to, added.from) < 0 {
			break
		}
		rs.disjoint.Delete(other)
		if compareEntries(other.from, added.from) < 0 {
			added.from = other.from
		}
		if compareEntries(other.to, added.to) > 0 {
			added.to = other.to
		}
	}
	rs.disjoint.Set(added)
}

func (rs *ranges) hold(e entry) bool {
	last, ok := rs.lastFrom(e)
	return ok && compareEntries(e, last.to) < 0
}

// lastFrom returns the last interval that starts at or before an entry.
func (rs *ranges) lastFrom(e entry) (last interval, ok bool) {
	if rs.disjoint != nil {
		rs.disjoint.Descend(interval{from: e}, func(i interval) bool {
			last, ok = i, true
			return false
		})
	}
	return last, ok
}
