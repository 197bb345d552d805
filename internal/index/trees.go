package index

import (
	"fmt"
	"maps"
	"strings"

	"github.com/tidwall/btree"

	"github.com/fsjournal/fsjournal/internal/disk"
)

// row is what is known of one version. It never changes.
type row struct {
	disk.Version
	edited, modTime, size int64
	tuples                []Tuple
	generation            uint64 // the set's, when it took the row in
	err                   error  // why it has no tuples
}

// entry is a row's place in one index.
type entry struct {
	tuple string
	row   *row
}

func compareEntries(a, b entry) int {
	if order := strings.Compare(a.tuple, b.tuple); order != 0 {
		return order
	}
	return strings.Compare(a.row.Name, b.row.Name)
}

// place returns the entry that a row with a tuple and a key would have.
func place(tuple, key string) entry {
	return entry{tuple, &row{Version: disk.Version{Key: disk.Key{Name: key}}}}
}

// trees is some rows, and their entries in each index.
type trees struct {
	rows       map[string]*row
	unreadable *btree.Map[string, *row]
	failed     *btree.Map[string, *row] // those of them whose files could not be read
	indexes    []*btree.BTreeG[entry]
	kinds      [][]uint8 // for each index and field, a bit for each kind that a row has had
	removed    int       // since rows was allocated
}

func newTrees(indexes int) trees {
	t := trees{rows: map[string]*row{}, unreadable: new(btree.Map[string, *row]), failed: new(btree.Map[string, *row]), kinds: make([][]uint8, indexes)}
	for range indexes {
		t.indexes = append(t.indexes, btree.NewBTreeGOptions(func(a, b entry) bool { return compareEntries(a, b) < 0 }, btree.Options{NoLocks: true}))
	}
	return t
}

// put replaces a key's row, or removes it if r is nil.
func (t *trees) put(key string, r *row) {
	if old := t.rows[key]; old != nil {
		for i, tuple := range old.tuples {
			t.indexes[i].Delete(entry{tuple.Text, old})
		}
		delete(t.rows, key)
		t.unreadable.Delete(key)
		t.failed.Delete(key)
		t.removed++
	}
	if r == nil {
		if t.removed > 1024+2*len(t.rows) { // a map never shrinks by itself
			t.rows, t.removed = maps.Collect(maps.All(t.rows)), 0
		}
		return
	}
	t.rows[key] = r
	if r.err != nil {
		t.unreadable.Set(key, r)
	}
	if Unreadable(r.err) {
		t.failed.Set(key, r)
	}
	for i, tuple := range r.tuples {
		if tuple.Text != "" {
			t.indexes[i].Set(entry{tuple.Text, r})
		}
		for field, kind := range []byte(tuple.kinds) {
			if field == len(t.kinds[i]) {
				t.kinds[i] = append(t.kinds[i], 0)
			}
			t.kinds[i][field] |= 1 << kind
		}
	}
}

// checkKinds refuses a tuple that no row could match, as when a time is given as text.
func (t *trees) checkKinds(index int, tuple Tuple) error {
	have := t.kinds[index]
	if len(have) > 0 && len(tuple.kinds) > len(have) {
		return fmt.Errorf("the query has %d fields, and the index only %d", len(tuple.kinds), len(have))
	}
	for field, kind := range []byte(tuple.kinds[:min(len(tuple.kinds), len(have))]) {
		for other := byte(kindNil + 1); kind != kindNil && have[field]&(1<<kind) == 0 && other <= kindText; other++ {
			if have[field]&(1<<other) != 0 {
				return fmt.Errorf("field %d of the index is %s, and the query gives %s", field+1, kindNames[other], kindNames[kind])
			}
		}
	}
	return nil
}

// page returns a span's first entries in an index, at most limit.
func (t *trees) page(index int, s span, limit int) []entry {
	page := make([]entry, 0, min(limit, 32))
	each := func(e entry) bool {
		if s.holds(e) {
			page = append(page, e)
			return len(page) < limit
		}
		return compareEntries(e, s.after) == 0
	}
	if s.reverse {
		t.indexes[index].Descend(s.after, each)
	} else {
		t.indexes[index].Ascend(s.after, each)
	}
	return page
}

// noRows is never changed.
var noRows btree.Map[string, *row]

// unplaced returns the unreadable rows, or only the failed ones. Later changes do not show in it.
func (t *trees) unplaced(onlyFailed bool) *btree.Map[string, *row] {
	rows := t.unreadable
	if onlyFailed {
		rows = t.failed
	}
	if rows.Len() == 0 {
		return &noRows
	}
	return rows.Copy() // which shares the nodes
}

// span is the entries past after and up to last, in the direction of travel.
type span struct {
	after, last entry
	reverse     bool
}

func (s span) compare(a, b entry) int {
	if s.reverse {
		return compareEntries(b, a)
	}
	return compareEntries(a, b)
}

func (s span) holds(e entry) bool { return s.compare(s.after, e) < 0 && s.compare(e, s.last) <= 0 }
