package persist

import (
	"context"
	"errors"
	"fmt"
	"io"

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
	return db.commit(ctx, b, store.Preconditions{})
}

func (db *DB) commitOne(ctx context.Context, r request, held *store.Lock) (Version, error) {
	if reader, ok := r.value.(io.Reader); ok && r.useReserve {
		r.value = &store.Rewindable{Source: reader} // it may have to be read again
	}
	versions, err := db.commit(ctx, &Batch{requests: []request{r}}, store.Preconditions{Held: held})
	if err != nil {
		return Version{}, err
	}
	return versions[0], nil
}

func (db *DB) commit(ctx context.Context, b *Batch, p store.Preconditions) (versions []Version, err error) {
	switch {
	case db.store.ReadOnly:
		return nil, ErrReadOnly
	case b.Len() > MaxBatch:
		return nil, fmt.Errorf("the batch has %d operations, over the limit of %d", b.Len(), MaxBatch)
	case b.Len() == 0 || !b.onlyDeletes() && !b.usesReserve():
		return db.encodeAndCommit(ctx, b, p)
	}
	err = db.store.WithRoom(ctx, b.onlyDeletes(), func() (err error) {
		versions, err = db.encodeAndCommit(ctx, b, p)
		return err
	})
	return versions, err
}

func (db *DB) encodeAndCommit(ctx context.Context, b *Batch, p store.Preconditions) ([]Version, error) {
	ops := make([]store.Op, b.Len())
	for i := range ops {
		if err := b.requests[i].encode(&ops[i], db.json); err != nil {
			return nil, err
		}
	}
	written, err := db.store.Commit(ctx, ops, p)
	if conflict, ok := errors.AsType[*store.ConflictError](err); ok {
		return nil, conflictAt(conflict)
	}
	if len(written) == 0 {
		return nil, err
	}
	versions := make([]Version, len(written))
	for i, v := range written {
		versions[i] = versionOf(v)
	}
	return versions, nil
}
