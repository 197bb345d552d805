package persist

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/store"
)

// Store adds a version of a key, and returns it once it is durable. An empty key
// gets a generated one. The value's type chooses the file's format:
//
//	string                              .txt, as it is
//	[]byte, io.Reader (of any size)     .bin, as it is
//	json.RawMessage                     .json, as it is
//	Object                              a copy, with its extension
//	anything else that is serializable  .msgpack, or .json by [Options.JSON] or [Ext]
//	other types with MarshalText or String  .txt
//
// MessagePack honours json tags where there is no msgpack tag. A value that
// would not come back equal is an [UnserializableError].
func (db *DB) Store(ctx context.Context, class, key string, value any, opts ...WriteOption) (Version, error) {
	return db.commitOne(ctx, request{kind: store.OpStore, class: class, key: key, value: value, writeOptions: optionsOf(opts)}, nil)
}

// Delete adds a tombstone, or fails with a [NotFoundError].
func (db *DB) Delete(ctx context.Context, class, key string, opts ...WriteOption) (Version, error) {
	v, err := db.commitOne(ctx, request{kind: store.OpDelete, class: class, key: key, writeOptions: optionsOf(opts)}, nil)
	if err == nil && !v.Deleted() {
		return Version{}, &NotFoundError{Class: v.Class, Key: v.Key}
	}
	return v, err
}

// Rename moves a value to another key, atomically, and returns the new key's
// version. Conditions apply to the old key. It fails with a [ConflictError] if
// the new key has a value. A write that lands on the old key meanwhile moves too.
func (db *DB) Rename(ctx context.Context, class, from, to string, opts ...WriteOption) (Version, error) {
	return db.commitOne(ctx, request{kind: store.OpRename, class: class, key: from, to: to, writeOptions: optionsOf(opts)}, nil)
}

// Commit makes all of a batch's writes or none, and returns a Version for each
// operation, in order.
func (db *DB) Commit(ctx context.Context, b *Batch) ([]Version, error) {
	return db.commit(ctx, b, nil)
}

func (db *DB) commitOne(ctx context.Context, r request, held store.Locks) (Version, error) {
	if reader, ok := r.value.(io.Reader); ok && r.useReserve {
		r.value = &store.Rewindable{Source: reader} // it may have to be read again
	}
	versions, err := db.commit(ctx, &Batch{requests: []request{r}}, held)
	if err != nil {
		return Version{}, err
	}
	return versions[0], nil
}

func (db *DB) commit(ctx context.Context, b *Batch, held store.Locks) ([]Version, error) {
	if db.store.ReadOnly {
		return nil, ErrReadOnly
	}
	ops, err := db.encodeBatch(b, 0)
	if err != nil {
		return nil, publicError(err)
	}
	if len(ops) > 0 {
		held = b.addHeld(held)
	}
	written, err := db.store.CommitWithRoom(ctx, ops, store.Writer{Held: held})
	return versionsOf(written), publicError(err)
}

// encodeBatch returns the operations of a batch, which follow some earlier ones in their commit.
func (db *DB) encodeBatch(b *Batch, earlier int) ([]store.Op, error) {
	if count := earlier + b.Len(); count > MaxBatch {
		return nil, fmt.Errorf("the batch has %d operations, over the limit of %d", count, MaxBatch)
	}
	ops := make([]store.Op, b.Len())
	for i := range ops {
		if err := b.requests[i].encode(&ops[i], db.json); err != nil {
			return nil, err
		}
	}
	return ops, nil
}

func versionsOf(files []disk.Version) (versions []Version) {
	versions = slices.Grow(versions, len(files))
	for _, v := range files {
		versions = append(versions, versionOf(v))
	}
	return versions
}
