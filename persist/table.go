package persist

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"

	"github.com/fsjournal/fsjournal/internal/codec"
	"github.com/fsjournal/fsjournal/internal/index"
	"github.com/fsjournal/fsjournal/keys"
)

// TableOptions configures [NewTable]. Its functions may be called from several goroutines at once.
type TableOptions[T any] struct {
	// Class is where the values are. It defaults to the name of the type T.
	Class string
	// Indexes are the table's indexes, by name.
	Indexes map[string]Index[T]
	// Index, if set, gives a value's outside name, such as a page's title, or "" for none.
	// It is short for a unique index that is named "index", and that [Table.Lookup] uses.
	Index func(T) string
	// Upgrade, if set, sees each row before it is decoded. For a row in an older form it returns the
	// value and true, and for any other false. The file stays as it is until the row is next written.
	Upgrade func(stored Object) (value T, old bool, err error)
	// Deferred makes every write of the table [Deferred].
	Deferred bool
}

// Table is a class seen as values of one type. It is safe for concurrent use.
type Table[T any] struct {
	db       *DB
	tx       *Tx // nil outside a transaction
	class    string
	upgrade  func(Object) (T, bool, error)
	indexes  *indexes[T]
	deferred bool
}

// Row is a value and its version.
type Row[T any] struct {
	Version
	Value T
	// Cursor is set by [Table.Find]. It is the After of the query for the next page, and is safe in a URL.
	Cursor string
}

// NewTable returns a typed view of a class. The options may be nil. A table keeps its
// indexes in memory, so make it once and share it.
func NewTable[T any](db *DB, opts *TableOptions[T]) (*Table[T], error) {
	opts = cmp.Or(opts, new(TableOptions[T]))
	named := reflect.TypeFor[T]()
	if named.Kind() == reflect.Pointer {
		named = named.Elem()
	}
	t := &Table[T]{db: db, class: cmp.Or(opts.Class, named.Name()), upgrade: opts.Upgrade, deferred: opts.Deferred}
	err := keys.CheckClass(t.class)
	if err == nil {
		t.indexes, err = newIndexes(t, opts)
	}
	if err != nil {
		return nil, err
	}
	return t, nil
}

// Class returns the name of the table's class.
func (t *Table[T]) Class() string { return t.class }

// In returns the table as a part of a transaction, which must be of the table's own [DB].
func (t *Table[T]) In(tx *Tx) *Table[T] {
	if tx.db != t.db {
		panic("persist: the table " + t.class + " and the transaction belong to different DBs")
	}
	in := *t
	in.tx = tx
	return &in
}

// keyspace is what a [DB] and a [Tx] have in common.
type keyspace interface {
	Get(ctx context.Context, class, key string) (Object, error)
	Search(ctx context.Context, q Query) iter.Seq2[Version, error]
	Store(ctx context.Context, class, key string, value any, opts ...WriteOption) (Version, error)
	Delete(ctx context.Context, class, key string, opts ...WriteOption) (Version, error)
}

func (t *Table[T]) keyspace() keyspace {
	if t.tx != nil {
		return t.tx
	}
	return t.db
}

// decode also reports whether the row was in an older form.
func (t *Table[T]) decode(o Object) (value T, old bool, err error) {
	defer recoverAs(&err, o.Class, o.Key)
	if t.upgrade != nil {
		value, old, err = t.upgrade(o)
		if err != nil {
			return value, false, fmt.Errorf("upgrade %s/%s: %w", o.Class, o.Key, err)
		} else if old {
			return value, true, nil
		}
	}
	var decoded T
	err = o.Decode(&decoded)
	return decoded, false, err
}

// recoverAs turns a panic in one of a table's functions into an error. One odd row, as after an
// edit by hand, must not end the program.
func recoverAs(err *error, class, key string) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("%s/%s: a function of its table panicked: %v", class, key, p)
	}
}

// row takes the outcome of a read.
func (t *Table[T]) row(o Object, err error) (Row[T], error) {
	row := Row[T]{Version: o.Version}
	if err == nil {
		row.Value, _, err = t.decode(o)
	}
	if err != nil && o.Ext != "" {
		err = markedError{err, ErrBadRow}
	}
	return row, err
}

// Get is [DB.Get].
func (t *Table[T]) Get(ctx context.Context, key string) (Row[T], error) {
	return t.row(t.keyspace().Get(ctx, t.class, key))
}

// Search is [DB.Search] in the table's class, with the values. A row that is damaged or does not
// decode comes with its Version and an error that matches [ErrBadRow]. The search goes on if the loop does.
func (t *Table[T]) Search(ctx context.Context, q Query) iter.Seq2[Row[T], error] {
	q.Class = t.class
	return func(yield func(Row[T], error) bool) {
		for v, err := range t.keyspace().Search(ctx, q) {
			var o Object
			if err == nil && q.At.IsZero() {
				o, err = t.keyspace().Get(ctx, t.class, v.Key)
			} else if err == nil {
				o, err = t.db.GetAt(ctx, t.class, v.Key, q.At)
			}
			if errors.Is(err, ErrNotFound) { // deleted meanwhile
				continue
			} else if err != nil && !index.Unreadable(err) {
				yield(Row[T]{}, err)
				return
			} else if err != nil {
				o.Version = v
			}
			if !yield(t.row(o, err)) {
				return
			}
		}
	}
}

// Store is [DB.Store], but refuses any value that would not come back as a T. Fields of the stored row
// that T does not have are kept, since a newer program may have written them. If another row has the
// value's fields in a unique index, it fails with a [ConflictError].
func (t *Table[T]) Store(ctx context.Context, key string, value T, opts ...WriteOption) (Version, error) {
	if key == "" && len(optionsOf(opts).expect) == 0 {
		key = keys.Generate()
	}
	store := func(t *Table[T]) (Version, error) {
		stored, err := t.keyspace().Get(ctx, t.class, key)
		if ignoreAbsence(err) != nil && !index.Unreadable(err) {
			return Version{}, err
		}
		old, _ := t.replacing(stored) // a row that cannot be read can still be replaced
		return t.write(ctx, key, value, old, opts)
	}
	if t.tx != nil || !t.indexes.anyUnique() {
		return store(t)
	}
	versions, err := t.db.transact(ctx, noKey, func(tx *Tx) error {
		_, err := store(t.In(tx))
		return err
	})
	if err != nil {
		return Version{}, err
	}
	return versions[0], nil
}

// Update is [DB.Update], and otherwise like [Table.Store]. It gives fn the zero value for an absent key.
func (t *Table[T]) Update(ctx context.Context, key string, fn func(old T, exists bool) (T, error), opts ...WriteOption) (Version, error) {
	change := func(tx *Tx, stored Object) (Version, error) {
		old, err := t.replacing(stored)
		if err != nil {
			return Version{}, err
		}
		value, err := fn(old.value, stored.Exists())
		if err != nil {
			return Version{}, err
		}
		return t.In(tx).write(ctx, key, value, old, append([]WriteOption{keepFormat(stored)}, opts...))
	}
	if t.tx != nil {
		return t.tx.update(ctx, t.class, key, change)
	}
	return t.db.update(ctx, t.class, key, change)
}

// Delete is [DB.Delete].
func (t *Table[T]) Delete(ctx context.Context, key string, opts ...WriteOption) (Version, error) {
	return t.keyspace().Delete(ctx, t.class, key, t.withOwn(opts)...)
}

// withOwn adds the table's options to those of a write.
func (t *Table[T]) withOwn(opts []WriteOption) []WriteOption {
	if !t.deferred {
		return opts
	}
	return append(slices.Clip(opts), Deferred())
}

// replaced is the row that a write replaces.
type replaced[T any] struct {
	value  T
	tuples tuples        // nil if there is no such row, or it cannot be read
	stored codec.Encoded // whose unknown fields are to be kept; may be zero
}

func (t *Table[T]) replacing(stored Object) (old replaced[T], err error) {
	if !stored.Exists() {
		return old, nil
	}
	value, upgraded, err := t.decode(stored)
	if !upgraded {
		old.stored = codec.Encoded{Ext: stored.Ext, Data: stored.Data}
	}
	if err == nil {
		old.value = value
		old.tuples, _ = t.tuplesOf(stored.Key, value) // without them, the new ones are all checked
	}
	return old, err
}

func (t *Table[T]) write(ctx context.Context, key string, value T, old replaced[T], opts []WriteOption) (Version, error) {
	tuples, err := t.tuplesOf(key, value)
	if err == nil {
		err = t.checkUnique(ctx, key, value, tuples, old.tuples)
	}
	if err != nil {
		return Version{}, err
	}
	v, err := t.keyspace().Store(ctx, t.class, key, typedValue{value, reflect.TypeFor[T](), old.stored}, t.withOwn(opts)...)
	if err == nil && t.tx != nil && len(tuples) > 0 {
		t.overlay().Stored(tuples)
	}
	return v, err
}
