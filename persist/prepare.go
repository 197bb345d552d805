package persist

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"sync/atomic"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/codec"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/parallel"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

const (
	// A small value is written twice, to the log and to its file, and saves the
	// flushes of the file and its folders. Above this size those cost less.
	maxSmall = 128 << 10
	// maxSmallTotal bounds the small values of one batch. The rest count as large.
	maxSmallTotal = 256 << 20
)

// writing is one commit in progress.
type writing struct {
	db  *DB
	ops []operation
	premises
	keys []disk.Key // of every assumption and then every operation, in order
	view catalog.View
	held *Lock // the caller's, or nil

	written   map[disk.Key]*content // by ops[:writtenTo], for renames
	writtenTo int

	smallTotal atomic.Int64
	firstLock  *keyLock
	lockTried  bool

	logging  bool // the last attempt had got as far as the log
	refused  bool // and was turned down for what the keys hold
	versions []Version
}

func newWriting(db *DB, ops []operation, p premises, held *Lock) *writing {
	w := &writing{db: db, ops: ops, premises: p, held: held, keys: make([]disk.Key, 0, len(ops))}
	for _, v := range p.assumed {
		w.keys = append(w.keys, v.file().Key)
	}
	for i := range ops {
		w.keys = append(w.keys, ops[i].keys()...)
	}
	return w
}

// prepare makes the files that are not made yet, and lists the keys' folders.
func (w *writing) prepare(ctx context.Context) error {
	w.logging, w.refused = false, false
	if err := w.makeSmallValues(ctx); err != nil {
		return err
	}
	for i := range w.ops {
		op := &w.ops[i]
		err := ctx.Err()
		switch {
		case err != nil:
			return err
		case op.kind == opStore:
			if op.value.Stream != nil {
				op.value.Stream = &callerReader{ctx: ctx, db: w.db, reader: op.value.Stream}
			}
			err = w.make(ctx, &op.value, op.key)
		case op.kind == opRename && !op.value.made():
			err = w.copySource(ctx, i)
		}
		if err == nil && op.marker.Ext != "" {
			err = w.makeMarker(ctx, op)
		}
		if err != nil {
			return keyError(op.key, err)
		}
	}
	return w.db.catalog.Load(ctx, &w.view, w.keys)
}

// makeSmallValues spreads a batch's small values over the cores. Their files are
// most of what it costs.
func (w *writing) makeSmallValues(ctx context.Context) error {
	if len(w.ops) == 1 {
		return nil
	}
	return parallel.For(len(w.ops), parallel.Cores(), func(i int) error {
		op := &w.ops[i]
		if op.kind != opStore || op.value.Stream != nil || len(op.value.Data) > maxSmall {
			return ctx.Err()
		}
		if err := w.make(ctx, &op.value, op.key); err != nil {
			return keyError(op.key, err)
		}
		return ctx.Err()
	})
}

// makeMarker makes no file, and so no folder, to delete a key that seems absent.
// Should it be there after all, the log makes the file.
func (w *writing) makeMarker(ctx context.Context, op *operation) error {
	var found [1]catalog.Found
	if err := w.db.catalog.Lookup(ctx, &w.view, []disk.Key{op.key}, found[:]); err != nil || !found[0].Live() {
		return err
	}
	return w.make(ctx, &op.marker, op.key)
}

func (w *writing) make(ctx context.Context, c *content, k disk.Key) (err error) {
	if c.made() {
		return nil
	}
	c.folder = k.Folder()
	if c.Stream != nil {
		if c.Data, err = io.ReadAll(io.LimitReader(c.Stream, maxSmall+1)); err != nil {
			return err
		}
		if len(c.Data) <= maxSmall {
			c.Stream = nil
		}
	}
	if len(c.Data) <= maxSmall && w.smallTotal.Add(int64(len(c.Data))) <= maxSmallTotal {
		c.draft, err = w.db.dir.Draft(c.folder, c.Data)
		return err
	}
	var all io.Reader = bytes.NewReader(c.Data)
	if c.Stream != nil {
		all = io.MultiReader(all, c.Stream)
	}
	c.Data, c.Stream = nil, nil
	c.temp, err = w.db.dir.Spool(ctx, c.folder, all)
	return err
}

// copySource makes the file for the new key of the rename at ops[i]. It makes
// none if the old key has no value; the plan then says so.
func (w *writing) copySource(ctx context.Context, i int) error {
	op := &w.ops[i]
	copyFrom := func(ext string, source vfs.Source) error {
		op.value.Encoded = codec.Encoded{Ext: ext, Stream: io.NewSectionReader(source, 0, math.MaxInt64)}
		return errors.Join(w.make(ctx, &op.value, op.to), source.Close())
	}
	switch earlier, written := w.writtenBefore(i); {
	case written && (earlier == nil || !earlier.made()):
		return nil
	case written && earlier.temp == "":
		op.value.Encoded = earlier.Encoded
		return w.make(ctx, &op.value, op.to)
	case written:
		source, err := w.db.dir.FS.Open(w.db.dir.In(earlier.folder, earlier.temp))
		if err != nil {
			return err
		}
		return copyFrom(earlier.Ext, source)
	}
	var source vfs.Source
	err := w.db.withNewest(ctx, op.key, func(found catalog.Found) (err error) {
		op.source = found.Version
		source, err = w.db.catalog.Open(found.Version)
		return err
	})
	if err != nil {
		op.source = disk.Version{}
		return vfs.Ignore(err, ErrNotFound)
	}
	return copyFrom(op.source.Ext, source)
}

// writtenBefore returns what the batch has put under the key of ops[i] by then,
// which is nil if it has removed the key.
func (w *writing) writtenBefore(i int) (value *content, written bool) {
	if w.written == nil || i < w.writtenTo {
		w.written, w.writtenTo = map[disk.Key]*content{}, 0
	}
	for ; w.writtenTo < i; w.writtenTo++ {
		switch op := &w.ops[w.writtenTo]; op.kind {
		case opStore:
			w.written[op.key] = &op.value
		case opDelete:
			w.written[op.key] = nil
		case opRename:
			w.written[op.key], w.written[op.to] = nil, &op.value
		case opCheck:
		}
	}
	value, written = w.written[w.ops[i].key]
	return value, written
}

// forgetSources has the next attempt read the values of renames again.
func (w *writing) forgetSources() {
	for i := range w.ops {
		if op := &w.ops[i]; op.kind == opRename {
			w.discard(&op.value, true)
			op.value = content{}
		}
	}
}

func (w *writing) discard(c *content, spooledToo bool) {
	if c.draft != nil {
		c.draft.Discard()
		w.smallTotal.Add(-int64(len(c.Data)))
	}
	if c.temp != "" && spooledToo {
		_ = w.db.dir.DropSpooled(c.folder, c.temp) // GC clears up after a failure
	}
}

// clearUp frees what the write still holds. The log may refer to spooled files
// unless it is certain that nothing was written. After a panic err is nil.
func (w *writing) clearUp(err error) {
	unwritten := (err != nil || !w.logging) && !errors.Is(err, ErrUnknownOutcome)
	_ = parallel.For(len(w.ops), parallel.Cores(), func(i int) error { // no step fails
		w.discard(&w.ops[i].value, unwritten)
		w.discard(&w.ops[i].marker, unwritten)
		if temp := w.ops[i].value.temp; temp != "" && err != nil && !unwritten {
			w.db.dir.Abandon(temp) // in case the record that refers to it is lost
		}
		return nil
	})
	w.unlockFirstKey()
	var last disk.Folder
	for i := 0; i < len(w.ops) && unwritten; i++ {
		if folder := w.ops[i].value.folder; folder != last {
			last = folder
			_ = w.db.dir.Prune(folder) // an empty one does no harm
		}
	}
}
