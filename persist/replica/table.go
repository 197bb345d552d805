package replica

import (
	"iter"
	"slices"

	"github.com/fsjournal/fsjournal/internal/syncnames"
)

// table is the records in memory. It finds those that have changed lately, or that leave
// work to do, without looking at the rest.
type table struct {
	records   map[syncnames.ID]*record
	unpurged  map[syncnames.ID]bool
	retracted map[syncnames.ID]bool

	installments []installment // oldest first; an element is never changed
	installed    uint64        // counts them, with those that have been dropped
	outdated     int           // records in them that have been replaced
}

// An installment is records that entered the table together.
type installment struct {
	segment uint64 // the first of the state that held them
	head    uint64 // none of their sequence numbers is greater
	records []*record
}

func newTable(installed uint64, size int) table {
	return table{
		records: make(map[syncnames.ID]*record, size), installed: installed,
		unpurged: map[syncnames.ID]bool{}, retracted: map[syncnames.ID]bool{},
	}
}

// replace drops some records, and then adds others in the place of any with the same IDs.
func (t *table) replace(dropped map[syncnames.ID]bool, added installment) {
	t.installed++
	for id := range dropped {
		t.drop(id)
	}
	for _, rec := range added.records {
		t.drop(rec.id)
		t.records[rec.id] = rec
		if rec.unpurged {
			t.unpurged[rec.id] = true
		}
		if rec.winner().retracted {
			t.retracted[rec.id] = true
		}
	}
	if len(added.records) > 0 {
		t.installments = append(t.installments, added)
	}
	if t.outdated > len(t.records)/4 {
		t.compact()
	}
}

func (t *table) drop(id syncnames.ID) {
	if old := t.records[id]; old != nil {
		old.replaced = t.installed
		t.outdated++
		delete(t.records, id)
		delete(t.unpurged, id)
		delete(t.retracted, id)
	}
}

// compact frees the records that have been replaced, once no [snapshot] has them.
func (t *table) compact() {
	var left []installment
	for _, in := range t.installments {
		in.records = slices.DeleteFunc(slices.Clone(in.records), func(rec *record) bool { return rec.replaced != 0 })
		if len(in.records) > 0 {
			left = append(left, in)
		}
	}
	t.installments, t.outdated = left, 0
}

// recordOf returns a copy of a key's record, which is empty if the table has none.
func (t *table) recordOf(id syncnames.ID) record {
	if rec := t.records[id]; rec != nil {
		return *rec
	}
	return record{id: id}
}

// A snapshot is the records as they were at one time. Use it only within [Replica.inMemory].
type snapshot struct {
	installments []installment
	installed    uint64
}

func (t *table) snapshot() snapshot { return snapshot{t.installments, t.installed} }

// latest returns the records of the newest installments, back to the first that is not wanted.
func (s snapshot) latest(wanted func(installment) bool) iter.Seq[*record] {
	return func(yield func(*record) bool) {
		for _, in := range slices.Backward(s.installments) {
			if !wanted(in) {
				return
			}
			for _, rec := range in.records {
				if (rec.replaced == 0 || rec.replaced > s.installed) && !yield(rec) {
					return
				}
			}
		}
	}
}
