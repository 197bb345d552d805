package index

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tidwall/btree"

	"github.com/fsjournal/fsjournal/internal/store"
)

// Query has the meanings of persist.IndexQuery.
type Query struct {
	Index    int
	Name     string // of the index
	Equal    []any
	From, To any
	After    string
	Reverse  bool
	Limit    int

	// OfRow says that Equal is a row's own fields, to find its duplicates. Their kinds are right, and
	// the rows that do not decode are left out.
	OfRow bool
}

// Hit is a row that a scan has found, or that it could not read.
type Hit struct {
	store.Value
	Err error
	// Cursor is the text for [Query.After] with which a scan goes on past the row.
	Cursor string
	tuple  string
}

// Has reports whether the row has just this tuple in the index.
func (h Hit) Has(tuple Tuple) bool { return h.tuple == tuple.Text }

// span returns the entries that a query selects, and the tuples that it was given.
func (q Query) span() (s span, given []Tuple, err error) {
	if q.Limit < 0 {
		return s, nil, fmt.Errorf("the limit %d is negative", q.Limit)
	}
	equal, err := Encode(q.Equal...)
	// No key is empty, so these places lie before all rows with their tuples. No field starts with 0xff.
	ends := [2]entry{place(equal.Text, ""), place(equal.Text+"\xff", "")}
	given = append(given, equal)
	for i, bound := range [2]any{q.From, q.To} {
		if bound != nil && err == nil {
			var tuple Tuple
			tuple, err = Encode(append(slices.Clip(q.Equal), bound)...)
			ends[i], given = place(tuple.Text, ""), append(given, tuple)
		}
	}
	s = span{ends[0], ends[1], q.Reverse}
	if q.Reverse {
		s.after, s.last = s.last, s.after
	}
	if q.After == "" || err != nil {
		return s, given, err
	}
	cursor, err := parseCursor(q.Name, q.After)
	if err != nil {
		return s, nil, err
	}
	if s.compare(s.after, cursor) < 0 {
		s.after = cursor
	}
	return s, given, nil
}

// scan is one call of [Set.Scan].
type scan struct {
	*Set
	Query
	overlay *Overlay // nil outside a transaction
	given   []Tuple
	left    span // what is yet to be yielded

	found      int
	met        map[string]bool          // the keys that it has yielded in a transaction, whose loop may move their rows ahead
	unreadable *btree.Map[string, *row] // as of the last page
}

// Scan calls yield with the rows that a query selects, in order, as a transaction sees them if overlay is not nil.
// After those come the rows that cannot be read, since any of them may belong in the result.
func (s *Set) Scan(ctx context.Context, overlay *Overlay, q Query, yield func(Hit) bool) (err error) {
	c := &scan{Set: s, Query: q, overlay: overlay}
	if c.left, c.given, err = q.span(); err != nil {
		return err
	}
	if q.OfRow {
		c.given = nil
	}
	for size, more := min(cmp.Or(q.Limit, 32), 1024), true; more && !c.atLimit(); size = min(2*size, 1024) {
		page, end, err := c.nextPage(ctx, size)
		if err != nil {
			return err
		}
		var cursors cursors
		stale := false
		for i := 0; i < len(page) && !stale && !c.atLimit(); i++ {
			if i%cursorRun == 0 {
				cursors.make(q.Name, page[i:min(i+cursorRun, len(page))])
			}
			if c.met[page[i].row.Name] {
				continue
			}
			var hit Hit
			if hit, stale, err = c.fetch(ctx, page[i]); err != nil {
				return err
			} else if hit.Ext == "" {
				continue
			}
			writes := c.writes()
			hit.Cursor = cursors.at(i % cursorRun)
			if !yield(hit) {
				return nil
			}
			if hit.Err == nil { // an error has no cursor, so a page must not end with it
				c.found++
			}
			c.pass(page[i])
			if c.writes() != writes {
				stale, size = true, 1 // a loop that writes is likely to do so for each row
			}
		}
		if !stale {
			more, c.left.after = end != c.left.last, end
		}
	}
	return c.yieldUnreadable(ctx, yield)
}

func (c *scan) atLimit() bool { return c.Limit > 0 && c.found == c.Limit }

// writes returns the number of the transaction's operations.
func (c *scan) writes() int {
	if c.overlay == nil {
		return 0
	}
	return c.overlay.tx.Len()
}

// pass moves the scan past an entry that it has yielded.
func (c *scan) pass(e entry) {
	c.left.after = e
	if c.overlay == nil {
		return
	}
	if c.met == nil {
		c.met = map[string]bool{}
	}
	c.met[e.row.Name] = true
}

func (c *scan) yieldUnreadable(ctx context.Context, yield func(Hit) bool) (err error) {
	more := true
	each := func(_ string, r *row) bool {
		value, readErr := c.get(ctx, r)
		switch {
		case errors.Is(readErr, store.ErrNotFound): // it has expired
		case readErr != nil && value.Ext == "":
			err, more = readErr, false
		default:
			more = yield(Hit{Value: store.Value{Version: r.Version}, Err: r.err})
		}
		return more
	}
	c.unreadable.Scan(func(key string, r *row) bool { return c.overlay != nil && c.overlay.hidden[key] || each(key, r) })
	if more && c.overlay != nil {
		c.overlay.unplaced(c.OfRow).Scan(each)
	}
	return err
}

// nextPage returns all entries from where the scan stands up to end.
func (c *scan) nextPage(ctx context.Context, size int) (page []entry, end entry, err error) {
	within, o := c.left, c.overlay
	read := func() (err error) {
		for _, tuple := range c.given {
			err = cmp.Or(err, c.checkKinds(c.Index, tuple))
		}
		page, c.unreadable = c.page(c.Index, within, size), c.unplaced(c.OfRow)
		if len(page) == size {
			within.last = page[size-1]
		}
		if err == nil && o != nil {
			o.dependOn(ctx, c.Index, within)
		}
		return err
	}
	if o == nil {
		err = c.upToDate(ctx, "", read)
		return page, within.last, err
	}
	err = o.tx.Read(ctx, func() error { return c.upToDate(ctx, "", read) })
	if err == nil {
		err = o.takeIn(ctx)
	}
	page, end = o.merge(c.Index, within, page, size)
	return page, end, err
}

func (c *scan) get(ctx context.Context, r *row) (store.Value, error) {
	if c.overlay != nil {
		return c.overlay.tx.Get(ctx, r.Key)
	}
	return c.store.Get(ctx, r.Key)
}

// fetch reads an entry's row. The hit has no Ext if the row is not there. If that is because
// of a change since the page was read, another row may have taken its place, and moved is true.
func (c *scan) fetch(ctx context.Context, e entry) (hit Hit, moved bool, err error) {
	value, err := c.get(ctx, e.row)
	own := c.overlay != nil && c.overlay.tx.Wrote(e.row.Key)
	if err == nil && !own && value.Version == e.row.Version && value.Edited == e.row.edited {
		return Hit{Value: value, tuple: e.tuple}, false, nil
	}
	suspect := ""
	if !errors.Is(err, store.ErrNotFound) {
		now := &row{Version: value.Version}
		if err := c.fill(now, value, err); err != nil {
			return hit, false, err
		}
		if now.err != nil || now.tuples[c.Index].Text == e.tuple {
			return Hit{Value: value, Err: now.err, tuple: e.tuple}, false, nil //nolint:nilerr // the hit carries the row's own error
		}
		suspect = e.row.Name // the catalog may not have heard of an edit yet
	}
	if own {
		return hit, false, nil
	}
	err = c.upToDate(ctx, suspect, func() error {
		now := c.rows[e.row.Name]
		moved = now == nil || now.Version != e.row.Version || now.modTime != e.row.modTime
		return nil
	})
	return hit, moved && (c.overlay == nil || c.overlay.rows[e.row.Name] != e.row), err
}
