package persist

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"reflect"

	"github.com/fsjournal/fsjournal/keys"
)

// TableOptions configures [NewTable].
type TableOptions[T any] struct {
	// Class is where the values are. It defaults to the name of the type T.
	Class string
	// Index, if set, gives a value's outside name, such as a page's title, or ""
	// for none. No two keys may have the same. The names are keys of the class
	// Class+".index", and are written in the same batch as the values.
	Index func(T) string
}

// Table is a class seen as values of one type.
type Table[T any] struct {
	db         *DB
	class      string
	index      func(T) string
	indexClass string
}

// Row is a value and its version.
type Row[T any] struct {
	Version
	Value T
}

// NewTable returns a typed view of a class. The options may be nil.
func NewTable[T any](db *DB, opts *TableOptions[T]) (*Table[T], error) {
	opts = cmp.Or(opts, new(TableOptions[T]))
	named := reflect.TypeFor[T]()
	if named.Kind() == reflect.Pointer {
		named = named.Elem()
	}
	t := &Table[T]{db: db, class: cmp.Or(opts.Class, named.Name()), index: opts.Index}
	err := keys.CheckClass(t.class)
	t.indexClass = t.class + ".index"
	if err == nil && t.index != nil {
		err = keys.CheckClass(t.indexClass)
	}
	if err != nil {
		return nil, err
	}
	return t, nil
}

// Class returns the name of the table's class.
func (t *Table[T]) Class() string { return t.class }

// Get is [DB.Get].
func (t *Table[T]) Get(ctx context.Context, key string) (Row[T], error) {
	o, err := t.db.Get(ctx, t.class, key)
	row := Row[T]{Version: o.Version}
	if err == nil {
		err = o.Decode(&row.Value)
	}
	return row, err
}

// Search is [DB.Search] in the table's class, with the values.
func (t *Table[T]) Search(ctx context.Context, q Query) iter.Seq2[Row[T], error] {
	q.Class = t.class
	return func(yield func(Row[T], error) bool) {
		for v, err := range t.db.Search(ctx, q) {
			var row Row[T]
			if err == nil {
				row, err = t.read(ctx, v, q)
			}
			if !errors.Is(err, ErrNotFound) && (!yield(row, err) || err != nil) { // else deleted meanwhile
				return
			}
		}
	}
}

func (t *Table[T]) read(ctx context.Context, v Version, q Query) (row Row[T], err error) {
	if q.At.IsZero() {
		return t.Get(ctx, v.Key)
	}
	o, err := t.db.GetAt(ctx, t.class, v.Key, q.At)
	row.Version = o.Version
	if err == nil {
		err = o.Decode(&row.Value)
	}
	return row, err
}

// Lookup returns the value that has an outside name, or a [NotFoundError].
func (t *Table[T]) Lookup(ctx context.Context, name string) (Row[T], error) {
	for last := (Version{}); ; {
		entry, row, err := t.owner(ctx, name)
		if err != nil || t.hasName(row, name) {
			return row, err
		}
		// The name has moved between the two reads, or else the entry is stale.
		if !entry.Exists() || entry.Version == last {
			return Row[T]{}, &NotFoundError{Class: t.indexClass, Key: name}
		}
		last = entry.Version
	}
}

// owner returns a name's entry in the index, and the row that it points to. That
// row may be absent or have another name, after an expiry or a write past the Table.
func (t *Table[T]) owner(ctx context.Context, name string) (entry Object, row Row[T], err error) {
	if t.index == nil {
		return entry, row, errors.New("the table " + t.class + " has no index")
	}
	entry, err = t.db.Get(ctx, t.indexClass, name)
	if err == nil {
		row, err = t.Get(ctx, string(entry.Data))
	}
	return entry, row, ignoreAbsence(err)
}

func (t *Table[T]) nameOf(row Row[T]) string {
	if row.Ext == "" || t.index == nil {
		return ""
	}
	return t.index(row.Value)
}

func (t *Table[T]) hasName(row Row[T], name string) bool { return name != "" && t.nameOf(row) == name }

// Store is [DB.Store], but refuses any value that would not come back as a T. If
// another key has the value's name, it fails with a [ConflictError] for that name
// in the index.
func (t *Table[T]) Store(ctx context.Context, key string, value T, opts ...WriteOption) (Version, error) {
	if t.index == nil {
		return t.db.Store(ctx, t.class, key, typed(value), opts...)
	}
	if key == "" && len(optionsOf(opts).expect) == 0 {
		key = keys.Generate()
	}
	return t.change(ctx, key, func(Row[T]) (*T, error) { return &value, nil }, append([]WriteOption{TTL(0)}, opts...))
}

// Update is [DB.Update]. It gives fn the zero value for an absent key.
func (t *Table[T]) Update(ctx context.Context, key string, fn func(old T, exists bool) (T, error), opts ...WriteOption) (Version, error) {
	return t.change(ctx, key, func(old Row[T]) (*T, error) {
		value, err := fn(old.Value, old.Ext != "")
		return &value, err
	}, opts)
}

// Delete is [DB.Delete].
func (t *Table[T]) Delete(ctx context.Context, key string, opts ...WriteOption) (Version, error) {
	if t.index == nil {
		return t.db.Delete(ctx, t.class, key, opts...)
	}
	return t.change(ctx, key, func(old Row[T]) (*T, error) {
		if old.Ext == "" {
			return nil, &NotFoundError{Class: old.Class, Key: old.Key}
		}
		return nil, nil
	}, opts)
}

// change replaces a row with what fn returns, or deletes it for nil, and updates the index.
func (t *Table[T]) change(ctx context.Context, key string, fn func(Row[T]) (*T, error), opts []WriteOption) (Version, error) {
	return t.db.update(ctx, t.class, key, func(tx *Tx, o Object, err error) error {
		if err != nil {
			return err
		}
		b := new(Batch)
		old := Row[T]{Version: o.Version}
		if err := ignoreAbsence(o.Decode(&old.Value)); err != nil {
			return err
		}
		oldName, newName := t.nameOf(old), "" // before fn can change what old points to
		value, err := fn(old)
		switch {
		case err != nil:
			return err
		case value == nil:
			b.Delete(t.class, key, opts...)
		default:
			b.Store(t.class, key, typed(*value), append([]WriteOption{keepFormat(o)}, opts...)...)
			if t.index != nil {
				newName = t.index(*value)
			}
		}
		if oldName != "" && oldName != newName {
			if err := t.release(ctx, tx, b, oldName, o.Key); err != nil {
				return err
			}
		}
		if newName != "" {
			if err := t.claim(ctx, tx, b, newName, o.Key); err != nil {
				return err
			}
		}
		return tx.Apply(ctx, b)
	})
}

func (t *Table[T]) release(ctx context.Context, tx *Tx, b *Batch, name, key string) error {
	entry, err := tx.Get(ctx, t.indexClass, name)
	if err == nil && string(entry.Data) == key {
		b.Delete(t.indexClass, name)
	}
	return ignoreAbsence(err)
}

func (t *Table[T]) claim(ctx context.Context, tx *Tx, b *Batch, name, key string) error {
	if _, err := tx.Get(ctx, t.indexClass, name); ignoreAbsence(err) != nil {
		return err
	}
	entry, owner, err := t.owner(ctx, name)
	if err != nil {
		return err
	}
	if owner.Key == key {
		return nil
	}
	if t.hasName(owner, name) {
		return &ConflictError{Class: t.indexClass, Key: entry.Key, Current: entry.Version}
	}
	if entry.Exists() {
		b.Check(t.class, owner.Key)
	}
	b.Store(t.indexClass, name, key)
	return nil
}
