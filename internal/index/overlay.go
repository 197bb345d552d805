package index

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"

	"github.com/fsjournal/fsjournal/internal/changelog"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/store"
)

// Overlay indexes the rows that a transaction sees otherwise than the store does now:
// those that it has written or, in a view, those that others have.
type Overlay struct {
	set *Set
	tx  *store.Tx
	trees
	hidden map[string]bool // the keys whose rows in the set do not count
	seen   int             // how many of the transaction's overridden keys are taken in

	stored  map[int][]Tuple // by the operation that stores the row
	planned []disk.Version
}

// NewOverlay returns the overlay for a transaction.
func (s *Set) NewOverlay(tx *store.Tx) *Overlay {
	o := &Overlay{set: s, tx: tx, trees: newTrees(len(s.indexes)), hidden: map[string]bool{}, stored: map[int][]Tuple{}}
	tx.Planned = append(tx.Planned, o.announce)
	return o
}

// merge replaces, in the set's entries within a span and in its unreadable rows, those that the overlay hides.
func (o *Overlay) merge(ctx context.Context, index int, within span, page []entry, unreadable []*row) ([]entry, []*row, error) {
	for ; o.seen < len(o.tx.Overridden()); o.seen++ {
		k := o.tx.Overridden()[o.seen]
		if k.Class != o.set.class {
			continue
		}
		value, err := o.tx.Get(ctx, k)
		var r *row
		if !errors.Is(err, store.ErrNotFound) {
			r = &row{Version: value.Version}
			if err := o.set.fill(r, value, err); err != nil {
				return nil, nil, err
			}
		}
		o.put(k.Name, r)
		o.hidden[k.Name] = true
	}
	if len(o.hidden) == 0 {
		return page, unreadable, nil
	}
	page = append(slices.DeleteFunc(page, func(e entry) bool { return o.hidden[e.row.Name] }), o.page(index, within, math.MaxInt)...)
	slices.SortFunc(page, within.compare)
	return page, append(slices.DeleteFunc(unreadable, func(r *row) bool { return o.hidden[r.Name] }), o.unreadableRows()...), nil
}

// dependOn makes the transaction run again if a row comes into the scan's span, up to end. It reads
// the rows that are there, and so depends on those anyway.
func (c *scan) dependOn(ctx context.Context, end entry) {
	if c.read.last.row != nil {
		if c.read.compare(c.read.last, end) < 0 {
			c.read.last = end
		}
		return
	}
	c.read = span{c.left.after, end, c.Reverse}
	ctx = context.WithoutCancel(ctx) // the transaction may outlive this call's context
	c.overlay.tx.DependOn(&store.Predicate{Class: c.class, Recheck: c.gainedRows, Matches: func(change changelog.Change, locked bool) (matches, sure bool) {
		if !change.Live() {
			return false, true
		}
		r := c.recent.get(change)
		if r == nil && locked {
			return false, false
		}
		if r == nil {
			var err error
			if r, err = c.Set.read(ctx, change.Version); r == nil || err != nil {
				return true, true
			}
			c.recent.add(r)
		}
		return r.err != nil || r.tuples[c.Index].Text != "" && c.read.holds(entry{r.tuples[c.Index].Text, r}), true
	}})
}

// gainedRows reports whether a row has come into the span that the scan has read.
func (c *scan) gainedRows(ctx context.Context) (gained bool, err error) {
	err = c.upToDate(ctx, "", func() error {
		gained = slices.ContainsFunc(c.page(c.Index, c.read, math.MaxInt), func(e entry) bool { return e.row.generation > c.began })
		return nil
	})
	return gained, err
}

// Stored tells the overlay the tuples of the row that the transaction's last operation stores.
func (o *Overlay) Stored(tuples []Tuple) { o.stored[o.tx.Len()-1] = tuples }

// announce shares the tuples of the rows that are about to be logged. Other goroutines can then judge
// them without waiting for their files, and so commit with the same flush.
func (o *Overlay) announce(versions []disk.Version) {
	o.set.recent.remove(o.planned)
	o.planned = nil
	if versions == nil || len(o.stored) > maxRecent/4 {
		return
	}
	for op, tuples := range o.stored {
		if v := versions[op]; o.tx.LastOp(v.Key) == op {
			o.set.recent.add(&row{Version: v, tuples: tuples})
			o.planned = append(o.planned, v)
		}
	}
}

const maxRecent = 1024

// recentRows holds the last rows that were written, for transactions to judge.
type recentRows struct {
	mu           sync.Mutex
	newer, older map[disk.Version]*row
}

func (rs *recentRows) get(c changelog.Change) *row {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if c.Kind != changelog.Written {
		return nil // an edit keeps its version
	}
	if r := rs.newer[c.Version]; r != nil {
		return r
	}
	return rs.older[c.Version]
}

func (rs *recentRows) add(r *row) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.newer == nil || len(rs.newer) == maxRecent {
		rs.newer, rs.older = map[disk.Version]*row{}, rs.newer
	}
	rs.newer[r.Version] = r
}

func (rs *recentRows) remove(versions []disk.Version) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for _, v := range versions {
		delete(rs.newer, v)
		delete(rs.older, v)
	}
}
