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

	scanned []ranges // for each index; nil until the first scan

	stored  map[int][]Tuple // by the operation that stores the row
	planned []disk.Version
}

// NewOverlay returns the overlay for a transaction.
func (s *Set) NewOverlay(tx *store.Tx) *Overlay {
	o := &Overlay{set: s, tx: tx, trees: newTrees(len(s.indexes)), hidden: map[string]bool{}, stored: map[int][]Tuple{}}
	tx.Planned = append(tx.Planned, o.announce)
	return o
}

// takeIn indexes the rows that the transaction has overridden since the last call.
func (o *Overlay) takeIn(ctx context.Context) error {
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
				return err
			}
		}
		o.put(k.Name, r)
		o.hidden[k.Name] = true
	}
	return nil
}

// merge replaces, in the set's entries within a span, those that the overlay hides. It adds at most
// limit of its own, and returns how far the result reaches.
func (o *Overlay) merge(index int, within span, page []entry, limit int) ([]entry, entry) {
	if len(o.hidden) == 0 {
		return page, within.last
	}
	own := o.page(index, within, limit)
	if len(own) == limit {
		within.last = own[limit-1]
	}
	page = append(slices.DeleteFunc(page, func(e entry) bool { return o.hidden[e.row.Name] || !within.holds(e) }), own...)
	slices.SortFunc(page, within.compare)
	return page, within.last
}

// dependOn makes the transaction run again if a row comes into a span. A scan reads the rows that
// are there, and so depends on those anyway. The caller holds the set's lock.
func (o *Overlay) dependOn(ctx context.Context, index int, s span) {
	if o.scanned == nil {
		o.scanned = make([]ranges, len(o.indexes))
		ctx = context.WithoutCancel(ctx) // the transaction may outlive this call's context
		o.tx.DependOn(o.set.class, "", func(c changelog.Change, locked bool) (matches, sure bool) { return o.matches(ctx, c, locked) })
	}
	o.scanned[index].add(s)
	generation := o.set.generation
	o.tx.Recheck(func(ctx context.Context) (gained bool, err error) {
		err = o.set.upToDate(ctx, "", func() error {
			gained = slices.ContainsFunc(o.set.page(index, s, math.MaxInt), func(e entry) bool { return e.row.generation > generation })
			return nil
		})
		return gained, err
	})
}

// matches is the [store.Predicate] of all the transaction's scans.
func (o *Overlay) matches(ctx context.Context, change changelog.Change, locked bool) (matches, sure bool) {
	if !change.Live() {
		return false, true
	}
	r := o.set.recent.get(change)
	if r == nil && locked {
		return false, false
	}
	if r == nil {
		var err error
		if r, err = o.set.read(ctx, change.Version); r == nil || err != nil {
			return true, true
		}
		o.set.recent.add(r)
	}
	for i, tuple := range r.tuples {
		if tuple.Text != "" && o.scanned[i].hold(entry{tuple.Text, r}) {
			return true, true
		}
	}
	return r.err != nil, true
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
