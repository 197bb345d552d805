package persist

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"reflect"
	"slices"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/index"
	"github.com/fsjournal/fsjournal/internal/store"
)

// Tx is a transaction. It is valid until its function returns, and is not safe for concurrent use.
//
// It reads its own writes. Those become versions at the commit, so until then their Versions have no Time.
type Tx struct {
	db       *DB
	inner    *store.Tx
	readers  map[io.Reader]*store.Rewindable // those that any attempt has stored
	overlays map[*index.Set]*index.Overlay
	onCommit []func([]Version) error
}

// Transact runs fn as if nothing else were using the store, and then commits all its writes or none. That
// holds across classes and processes, and for the keys that a search did not find.
//
// If another write changes what fn has read, fn runs again with a new Tx. A method of the old one may
// return an error to cut it short, which fn should return. So keep side effects out of fn, or pass them to
// [Tx.OnCommit]. Any other error of fn is returned as it is, and nothing is written.
//
// A transaction that has lost three times briefly holds off the writers of what it reads, so it
// cannot starve. A write to a key that it has read with [Tx.Get] waits for that key's [Lock].
func (db *DB) Transact(ctx context.Context, fn func(*Tx) error) error {
	_, err := db.transact(ctx, noKey, fn)
	return err
}

var noKey disk.Key

// transact returns the version of each operation. Unless locked is noKey, it holds that key's lock.
func (db *DB) transact(ctx context.Context, locked disk.Key, fn func(*Tx) error) ([]Version, error) {
	last := new(Tx)
	files, err := db.store.Transact(ctx, locked, func(inner *store.Tx) error {
		last = &Tx{db: db, inner: inner, readers: last.readers}
		return fn(last)
	})
	if err != nil {
		return nil, err
	}
	versions := versionsOf(files)
	if len(last.onCommit) > 0 {
		written := versionsOf(last.inner.Written(files))
		for _, committed := range last.onCommit {
			err = errors.Join(err, committed(written))
		}
	}
	if err != nil {
		return versions, fmt.Errorf("%w, but then: %w", ErrCommitted, err)
	}
	return versions, nil
}

// View runs fn once, with a Tx that sees the store as it is now and cannot write. It holds up no writer.
// GC keeps what the view can see, and a purge waits, until fn returns. Only changes by hand show at once,
// and a new [Retention] does in the classes that the view has not read yet.
func (db *DB) View(ctx context.Context, fn func(*Tx) error) error {
	return db.store.View(ctx, func(inner *store.Tx) error { return fn(&Tx{db: db, inner: inner}) })
}

// DB returns the store of the transaction.
func (tx *Tx) DB() *DB { return tx.db }

// OnCommit has fn called once the transaction is durable, with the last version of each key that it
// has stored, deleted or renamed to. All callbacks get the same slice, and must not change it.
// Transact returns fn's error, marked with [ErrCommitted].
// If this attempt is not the one that commits, fn is not called.
func (tx *Tx) OnCommit(fn func(written []Version) error) { tx.onCommit = append(tx.onCommit, fn) }

// Get is [DB.Get] in the transaction.
func (tx *Tx) Get(ctx context.Context, class, key string) (Object, error) {
	k, err := validKey(class, key)
	if err != nil {
		return Object{}, err
	}
	value, err := tx.inner.Get(ctx, k)
	if err != nil {
		return Object{Version: Version{Class: k.Class, Key: k.Name}}, err
	}
	return tx.object(value), nil
}

func (tx *Tx) object(value store.Value) Object {
	o := tx.db.object(value)
	o.Version = tx.version(value.Version, value.Edited)
	return o
}

// version is editedVersion for a version that the transaction sees.
func (tx *Tx) version(v disk.Version, edited int64) Version {
	if tx.inner.Wrote(v.Key) {
		return Version{Class: v.Class, Key: v.Name, Ext: v.Ext, TTL: v.TTL}
	}
	return editedVersion(v, edited)
}

// Search is [DB.Search] in the transaction. The loop may write, and sees what it has written ahead of it.
func (tx *Tx) Search(ctx context.Context, q Query) iter.Seq2[Version, error] {
	return func(yield func(Version, error) bool) {
		if !q.At.IsZero() {
			tx.db.Search(ctx, q)(yield)
			return
		}
		each := func(v disk.Version) bool { return yield(tx.version(v, tx.db.store.KnownEdit(v)), nil) }
		if err := tx.inner.Search(ctx, store.Query(q), each); err != nil {
			yield(Version{}, err)
		}
	}
}

// Store is [DB.Store] in the transaction. It encodes the value at once, but a reader is read at the commit.
// If another attempt stores that reader again, it is rewound, and so must be able to seek.
func (tx *Tx) Store(ctx context.Context, class, key string, value any, opts ...WriteOption) (Version, error) {
	if reader, ok := value.(io.Reader); ok {
		value = tx.rewindable(reader)
	}
	r := request{kind: store.OpStore, class: class, key: key, value: value, writeOptions: optionsOf(opts)}
	return tx.applyOne(ctx, &Batch{requests: []request{r}})
}

// rewindable gives every attempt the same wrapper for a reader.
func (tx *Tx) rewindable(reader io.Reader) *store.Rewindable {
	if !reflect.ValueOf(reader).Comparable() {
		return &store.Rewindable{Source: reader}
	}
	if tx.readers == nil {
		tx.readers = map[io.Reader]*store.Rewindable{}
	}
	if tx.readers[reader] == nil {
		tx.readers[reader] = &store.Rewindable{Source: reader}
	}
	return tx.readers[reader]
}

// Delete is [DB.Delete] in the transaction.
func (tx *Tx) Delete(ctx context.Context, class, key string, opts ...WriteOption) (Version, error) {
	k, err := validKey(class, key)
	if err != nil {
		return Version{}, err
	}
	old, err := tx.inner.Version(ctx, k)
	if err != nil {
		return Version{}, err
	}
	var b Batch
	if old.Live() {
		b.Delete(class, key, opts...)
		return tx.applyOne(ctx, &b)
	}
	b.Check(class, key, opts...)
	if err := tx.Apply(ctx, &b); err != nil {
		return Version{}, err
	}
	return Version{}, &NotFoundError{Class: k.Class, Key: k.Name}
}

// Rename is [DB.Rename] in the transaction.
func (tx *Tx) Rename(ctx context.Context, class, from, to string, opts ...WriteOption) (Version, error) {
	var b Batch
	b.Rename(class, from, to, opts...)
	return tx.applyOne(ctx, &b)
}

// Apply adds all of a batch's operations to the transaction, or none. Their conditions are judged at once,
// by what the transaction sees.
func (tx *Tx) Apply(ctx context.Context, b *Batch) error {
	_, err := tx.apply(ctx, b)
	return err
}

func (tx *Tx) applyOne(ctx context.Context, b *Batch) (Version, error) {
	versions, err := tx.apply(ctx, b)
	if err != nil {
		return Version{}, err
	}
	return tx.version(versions[0], 0), nil
}

func (tx *Tx) apply(ctx context.Context, b *Batch) ([]disk.Version, error) {
	ops, err := tx.db.encodeBatch(b, tx.inner.Len())
	if len(ops) == 0 {
		return nil, err
	}
	for i := range ops {
		ops[i].CopyValue() // the caller may change its bytes before the commit
	}
	versions, err := tx.inner.Apply(ctx, ops)
	if errors.Is(err, ErrReadOnly) { // though the store may be writable
		return nil, markedError{errors.New("a view cannot write; use Transact"), ErrReadOnly}
	} else if err == nil {
		tx.inner.Held = b.addHeld(slices.Clip(tx.inner.Held))
	}
	return versions, publicError(err)
}
