package persist

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/internal/wal"
	"github.com/fsjournal/fsjournal/keys"
	"github.com/fsjournal/fsjournal/lockfile"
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
	return db.commitOne(ctx, request{kind: opStore, class: class, key: key, value: value, writeOptions: optionsOf(opts)}, nil)
}

// Delete adds a tombstone, or fails with a [NotFoundError].
func (db *DB) Delete(ctx context.Context, class, key string, opts ...WriteOption) (Version, error) {
	v, err := db.commitOne(ctx, request{kind: opDelete, class: class, key: key, writeOptions: optionsOf(opts)}, nil)
	if err == nil && !v.Deleted() {
		return Version{}, &NotFoundError{Class: v.Class, Key: v.Key}
	}
	return v, err
}

// Rename moves a value to another key, atomically, and returns the new key's
// version. Conditions apply to the old key. It fails with a [ConflictError] if
// the new key has a value. A write that lands on the old key meanwhile moves too.
func (db *DB) Rename(ctx context.Context, class, from, to string, opts ...WriteOption) (Version, error) {
	return db.commitOne(ctx, request{kind: opRename, class: class, key: from, to: to, writeOptions: optionsOf(opts)}, nil)
}

// Commit makes all of a batch's writes or none, and returns a Version for each
// operation, in order.
func (db *DB) Commit(ctx context.Context, b *Batch) ([]Version, error) {
	return db.commitBatch(ctx, b, nil)
}

func (db *DB) commitOne(ctx context.Context, r request, held *Lock) (Version, error) {
	if reader, ok := r.value.(io.Reader); ok && r.useReserve {
		r.value = &batchStream{reader: reader} // it may have to be read again
	}
	versions, err := db.commitBatch(ctx, &Batch{requests: []request{r}}, held)
	if err != nil {
		return Version{}, err
	}
	return versions[0], nil
}

func (db *DB) commitBatch(ctx context.Context, b *Batch, held *Lock) (versions []Version, err error) {
	switch {
	case db.opts.ReadOnly:
		return nil, ErrReadOnly
	case b.Len() > MaxBatch:
		return nil, fmt.Errorf("the batch has %d operations, over the limit of %d", b.Len(), MaxBatch)
	case b.Len() == 0 || !b.freesSpace():
		return db.commitOnce(ctx, b, held)
	}
	err = db.makingRoom(ctx, func() (err error) {
		versions, err = db.commitOnce(ctx, b, held)
		return err
	})
	return versions, err
}

func (db *DB) commitOnce(ctx context.Context, b *Batch, held *Lock) ([]Version, error) {
	ops := make([]operation, b.Len())
	for i := range ops {
		if err := ops[i].from(b.requests[i], db.opts.JSON); err != nil {
			return nil, err
		}
	}
	if err := db.enter(ctx); err != nil {
		return nil, err
	}
	defer db.leave()
	if len(ops) == 0 {
		return nil, nil
	}
	return db.write(ctx, ops, b.premises, held)
}

// write is the commit protocol, for a caller that holds some keys' locks or none.
// The log's part of it is [wal.Log.Write].
func (db *DB) write(ctx context.Context, ops []operation, p premises, held *Lock) (versions []Version, err error) {
	if err := db.checkWritable(ops); err != nil {
		return nil, err
	}
	w := newWriting(db, ops, p, held)
	defer func() { w.clearUp(err) }()

	for retries := (retries{}); ; {
		// Make the files first, so that a full disk or an unwritable folder fails
		// before anything is promised.
		err = w.prepare(ctx)
		if err == nil {
			// Conditional writers queue on the key's lock file.
			err = w.lockFirstKey(ctx)
		}
		if err == nil {
			// Under the append lock: check the conditions against all that is
			// logged, and give times. Then flush, and name the files.
			err = db.log.Write(ctx, w.plan)
		}
		if err == nil {
			return w.versions, nil
		}
		if err = w.overcome(ctx, err, &retries); err != nil {
			return nil, err
		}
	}
}

// checkWritable refuses a write that could be logged but never applied.
func (db *DB) checkWritable(ops []operation) error {
	err := db.dir.CheckIdentity()
	for i := 0; i < len(ops) && err == nil; i++ {
		switch op := &ops[i]; op.kind {
		case opStore:
			err = db.dir.CheckName(op.key, op.value.Ext)
		case opRename: // the value's extension is not known yet
			err = cmp.Or(db.dir.CheckName(op.key, keys.Moved), db.dir.CheckName(op.to, strings.Repeat("x", keys.MaxExt)))
		case opDelete:
			err = db.dir.CheckName(op.key, keys.Deleted)
		case opCheck:
		}
	}
	return err
}

// retries is which remedies a write has had, of those that are tried only once.
type retries struct{ mended, checkpointed bool }

// overcome returns nil if a write that has failed with err should be tried again.
func (w *writing) overcome(ctx context.Context, err error, tried *retries) error {
	db := w.db
	switch busy, isBusy := errors.AsType[*keyBusyError](err); {
	case errors.Is(err, ErrUnknownOutcome):
		return err

	case errors.Is(err, catalog.ErrStale):
		return nil

	case isBusy:
		// Waiting with a lock in hand could deadlock with another such writer.
		w.unlockFirstKey()
		return db.untilClose(ctx, func(ctx context.Context) error { return db.awaitUnlocked(ctx, busy.key) })

	case errors.Is(err, errSourceChanged):
		w.forgetSources()
		return db.log.Sync(ctx)

	case errors.Is(err, wal.ErrUnreadable) && !tried.mended:
		tried.mended = true // a failed flush has left a hole, which the next one fills
		return db.log.Sync(ctx)

	case w.refused:
		// The caller must be able to read what it was refused for, and a power cut
		// must not take that back.
		if syncErr := db.log.Sync(ctx); syncErr != nil {
			return syncErr
		}

	case vfs.IsFull(err) && w.logging && !tried.checkpointed:
		tried.checkpointed = true // the log cannot grow, but it can start again
		if vfs.Ignore(db.log.TryCheckpoint(ctx), lockfile.ErrBusy) == nil {
			return nil
		}
	}
	return err
}
