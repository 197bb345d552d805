package persist

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/fsjournal/fsjournal/internal/index"
	"github.com/fsjournal/fsjournal/internal/store"
)

// Index orders a table's rows by some fields, and then by their keys.
//
// It is derived from the rows, in memory, so it is right whatever wrote them. The table reads all
// its rows when it first needs an index, and after that only those that change.
type Index[T any] struct {
	// Fields returns a row's fields, or nil to leave the row out. Each is text, bytes, a number, a
	// bool, a time, or a pointer to one. It must depend on nothing but the row.
	Fields func(T) []any
	// Unique makes the table refuse a row whose fields another has. That does not apply
	// to a row with a field that is nil or empty text.
	Unique bool
}

// IndexQuery selects rows by an index.
type IndexQuery struct {
	Index string // its name
	Equal []any  // the values of its first fields
	// From and To bound the field after those, in either direction of travel. From is
	// inclusive, To is exclusive, and nil is no bound.
	From, To any
	After    string // start past the row that has this [Row.Cursor]
	Reverse  bool
	Limit    int // 0 is no limit
}

// shortIndex is the name of the index that [TableOptions.Index] makes.
const shortIndex = "index"

// indexes is a table's indexes, in the order of their names.
type indexes[T any] struct {
	names []string
	all   []Index[T]
	set   *index.Set
}

// tuples is a row's fields in each index.
type tuples = []index.Tuple

func newIndexes[T any](t *Table[T], opts *TableOptions[T]) (*indexes[T], error) {
	byName := maps.Collect(maps.All(opts.Indexes))
	if name := opts.Index; name != nil {
		if _, taken := byName[shortIndex]; taken {
			return nil, fmt.Errorf("table %s: with the option Index, no other index can be named %q", t.class, shortIndex)
		}
		byName[shortIndex] = Index[T]{Unique: true, Fields: func(value T) []any {
			if name := name(value); name != "" {
				return []any{name}
			}
			return nil
		}}
	}
	x := &indexes[T]{names: slices.Sorted(maps.Keys(byName))}
	for _, name := range x.names {
		if byName[name].Fields == nil {
			return nil, fmt.Errorf("table %s: the index %q has no Fields", t.class, name)
		}
		x.all = append(x.all, byName[name])
	}
	x.set = index.NewSet(t.db.store, t.class, len(x.all), func(v store.Value) (tuples, error) {
		value, _, err := t.decode(t.db.object(v))
		if err != nil {
			return nil, err
		}
		return t.tuplesOf(v.Name, value)
	})
	return x, nil
}

func (x *indexes[T]) anyUnique() bool {
	return slices.ContainsFunc(x.all, func(i Index[T]) bool { return i.Unique })
}

func (t *Table[T]) tuplesOf(key string, value T) (_ tuples, err error) {
	defer recoverAs(&err, t.class, key)
	all := make(tuples, len(t.indexes.all))
	for i := range all {
		if all[i], err = index.Encode(t.indexes.all[i].Fields(value)...); err != nil {
			return nil, fmt.Errorf("%s/%s: index %q: %w", t.class, key, t.indexes.names[i], err)
		}
	}
	return all, nil
}

// overlay returns nil outside a transaction.
func (t *Table[T]) overlay() *index.Overlay {
	if t.tx == nil {
		return nil
	}
	if t.tx.overlays == nil {
		t.tx.overlays = map[*index.Set]*index.Overlay{}
	}
	set := t.indexes.set
	if t.tx.overlays[set] == nil {
		t.tx.overlays[set] = set.NewOverlay(t.tx.inner)
	}
	return t.tx.overlays[set]
}

// scan gives yield each row's Object, which has only a Version if the row cannot be read.
func (t *Table[T]) scan(ctx context.Context, q IndexQuery, ofRow bool, yield func(Object, index.Hit) bool) error {
	i, found := slices.BinarySearch(t.indexes.names, q.Index)
	if !found {
		return fmt.Errorf("the table %s has no index named %q", t.class, q.Index)
	}
	query := index.Query{Index: i, Name: q.Index, Equal: q.Equal, From: q.From, To: q.To, After: q.After, Reverse: q.Reverse, Limit: q.Limit, OfRow: ofRow}
	err := t.indexes.set.Scan(ctx, t.overlay(), query, func(hit index.Hit) bool {
		if t.tx != nil {
			return yield(t.tx.object(hit.Value), hit)
		}
		return yield(t.db.object(hit.Value), hit)
	})
	if err != nil {
		return fmt.Errorf("%s.%s: %w", t.class, q.Index, err)
	}
	return nil
}

// Find yields the rows that a query selects, in the index's order. Outside a transaction, a row
// whose fields are written meanwhile may appear twice or not at all. In a transaction the loop may
// write. It sees what it has written ahead of it, but meets no row twice.
//
// Each row of the table that is damaged or does not decode might belong in the result. So those
// come last, each with its Version and an error that matches [ErrBadRow], for as long as the loop
// goes on. They come on every page, and do not count towards the limit.
func (t *Table[T]) Find(ctx context.Context, q IndexQuery) iter.Seq2[Row[T], error] {
	return func(yield func(Row[T], error) bool) {
		cursor := q.After
		err := t.scan(ctx, q, false, func(o Object, hit index.Hit) bool {
			row, err := t.row(o, hit.Err)
			if err == nil {
				cursor = hit.Cursor
			}
			row.Cursor = cursor
			return yield(row, err)
		})
		if err != nil {
			yield(Row[T]{}, err)
		}
	}
}

// LookupBy returns the one row that has some fields in an index, or a [NotFoundError]. If there are
// several, as after an edit by hand, the error is [ErrConflict]. If it finds none, and a row of
// the table cannot be read, it returns that row's error.
func (t *Table[T]) LookupBy(ctx context.Context, name string, fields ...any) (Row[T], error) {
	if len(fields) == 0 {
		return Row[T]{}, fmt.Errorf("%s.%s: a lookup needs a field", t.class, name)
	}
	var found []Object
	var unreadable error
	err := t.scan(ctx, IndexQuery{Index: name, Equal: fields, Limit: 2}, false, func(o Object, hit index.Hit) bool {
		unreadable = hit.Err
		if unreadable == nil {
			found = append(found, o)
		}
		return unreadable == nil
	})
	switch class := t.class + "." + name; {
	case err != nil:
		return Row[T]{}, err
	case len(found) == 1:
		return t.row(found[0], nil)
	case len(found) > 1:
		return Row[T]{}, fmt.Errorf("%s/%s: %w: the rows %q and %q both have it", class, fieldsText(fields), ErrConflict, found[0].Key, found[1].Key)
	case unreadable != nil:
		return Row[T]{}, fmt.Errorf("%s/%s: it may be in a row that cannot be read: %w", class, fieldsText(fields), markedError{unreadable, ErrBadRow})
	default:
		return Row[T]{}, &NotFoundError{Class: class, Key: fieldsText(fields)}
	}
}

// Lookup is [Table.LookupBy] in the index that [TableOptions.Index] makes.
func (t *Table[T]) Lookup(ctx context.Context, name string) (Row[T], error) {
	return t.LookupBy(ctx, shortIndex, name)
}

// checkUnique runs in a transaction. It lets a row keep fields that it already has.
func (t *Table[T]) checkUnique(ctx context.Context, key string, value T, tuples, old tuples) error {
	for i, tuple := range tuples {
		if !t.indexes.all[i].Unique || tuple.Text == "" || tuple.Blank || old != nil && old[i] == tuple {
			continue
		}
		k, err := validKey(t.class, key)
		if err != nil {
			return err
		}
		name, fields := t.indexes.names[i], t.indexes.all[i].Fields(value)
		var conflict error
		err = t.scan(ctx, IndexQuery{Index: name, Equal: fields}, true, func(o Object, hit index.Hit) bool {
			switch {
			case o.Key == k.Name:
			case hit.Err == nil && hit.Has(tuple):
				conflict = &ConflictError{Class: t.class + "." + name, Key: fieldsText(fields), Current: o.Version}
			case index.Unreadable(hit.Err) && !errors.Is(hit.Err, ErrDamaged): // the row may be whole, and have these fields
				conflict = fmt.Errorf("%s.%s/%s: it may be in a row that cannot be read: %w", t.class, name, fieldsText(fields), hit.Err)
			}
			return conflict == nil
		})
		if err := cmp.Or(err, conflict); err != nil {
			return err
		}
	}
	return nil
}

func fieldsText(fields []any) string {
	texts := make([]string, len(fields))
	for i, field := range fields {
		texts[i] = fmt.Sprint(field)
	}
	return strings.Join(texts, "/")
}
