package store

import (
	"bytes"
	"context"
	"errors"
	"hash/maphash"
	"io"
	"math"
	"slices"
	"sync/atomic"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/codec"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/parallel"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
)

const (
	// A small value is written twice, to the log and to its file, and saves the
	// flushes of the file and its folders. Above this size those cost less.
	maxSmall = 128 << 10
	// maxSmallTotal bounds the small values of one batch. The rest count as large.
	maxSmallTotal = 256 << 20
)

// commit is one commit in progress.
type commit struct {
	store *Store
	ops   []Op
	Writer
	keys    []disk.Key // of every assumption and then every operation, in order
	repeats bool       // two operations may have the same key
	view    catalog.View

	written   map[disk.Key]*content // by ops[:writtenTo], for renames
	writtenTo int

	smallTotal atomic.Int64
	firstLock  *keyLock
	lockTried  bool
	busyKey    disk.Key    // the last key that was held because it had stopped an attempt
	awaitLease func() bool // reports whether the lease that stopped the last attempt still does

	logging    bool       // the last attempt had got as far as the log
	refused    bool       // and was turned down for what the keys hold
	superseded []*content // by later operations on their keys, and so not logged
	versions   []disk.Version
}

func newCommit(s *Store, ops []Op, by Writer) *commit {
	w := &commit{store: s, ops: ops, Writer: by, keys: make([]disk.Key, 0, len(ops))}
	for _, a := range w.assumed() {
		w.keys = append(w.keys, a.Key)
	}
	for i := range ops {
		op := &ops[i]
		w.keys = append(w.keys, op.keys()...)
		switch {
		case op.To.Name != "":
			op.removal = &removal{tombstone: content{Encoded: codec.Encoded{Ext: keys.Moved, Data: []byte(op.To.Name)}}}
		case op.Kind == OpDelete:
			op.removal = &removal{tombstone: content{Encoded: codec.Encoded{Ext: keys.Deleted}}}
		}
	}
	w.repeats = len(ops) > 1 && mayRepeat(w.keys[len(w.assumed()):])
	return w
}

// mayRepeat reports whether a key may occur twice. It takes far less memory than a map of the keys.
func mayRepeat(all []disk.Key) bool {
	seed, hashes := maphash.MakeSeed(), make([]uint64, len(all))
	for i, k := range all {
		hashes[i] = maphash.Comparable(seed, k)
	}
	slices.Sort(hashes)
	return len(slices.Compact(hashes)) < len(all)
}

func (w *commit) assumed() []assumption {
	if w.tx == nil {
		return nil
	}
	return w.tx.assumed
}

// prepare makes the files that are not made yet, and lists the keys' folders.
func (w *commit) prepare(ctx context.Context) error {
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
		case op.Kind == OpStore:
			if op.value.Stream != nil {
				op.value.Stream = &callerReader{ctx: ctx, store: w.store, reader: op.value.Stream}
			}
			err = w.make(ctx, op, &op.value, op.Key)
		case op.Kind == OpRename && !op.value.made():
			err = w.copySource(ctx, i)
		}
		if err == nil && op.removal != nil {
			err = w.makeTombstone(ctx, op)
		}
		if err != nil {
			return KeyError(op.Key, err)
		}
	}
	if w.SettledAt != 0 {
		return nil
	}
	return w.store.Catalog.Load(ctx, &w.view, w.keys)
}

// makeSmallValues spreads a batch's small values over the cores. Their files are
// most of what it costs.
func (w *commit) makeSmallValues(ctx context.Context) error {
	if len(w.ops) == 1 {
		return nil
	}
	return parallel.For(len(w.ops), parallel.Cores(), func(i int) error {
		op := &w.ops[i]
		if op.Kind != OpStore || op.value.Stream != nil || len(op.value.Data) > maxSmall {
			return ctx.Err()
		}
		if err := w.make(ctx, op, &op.value, op.Key); err != nil {
			return KeyError(op.Key, err)
		}
		return ctx.Err()
	})
}

// makeTombstone makes no file, and so no folder, to delete a key that seems absent.
// Should it be there after all, the log makes the file.
func (w *commit) makeTombstone(ctx context.Context, op *Op) error {
	var found [1]catalog.Found
	if err := w.store.Catalog.Lookup(ctx, &w.view, []disk.Key{op.Key}, found[:]); err != nil || !found[0].Live() {
		return err
	}
	return w.make(ctx, op, &op.removal.tombstone, op.Key)
}

func (w *commit) make(ctx context.Context, op *Op, c *content, k disk.Key) (err error) {
	if c.made() {
		return nil
	}
	folder := k.Folder()
	c.tried = true
	if c.Stream != nil {
		if c.Data, err = io.ReadAll(io.LimitReader(c.Stream, maxSmall+1)); err != nil {
			return err
		}
		if len(c.Data) <= maxSmall {
			c.Stream = nil
		}
	}
	if len(c.Data) <= maxSmall && w.smallTotal.Add(int64(len(c.Data))) <= maxSmallTotal {
		if op.Deferred && w.store.mayDefer() {
			c.deferred, err = w.store.Dir.HasRoom(folder, c.Data)
		}
		if err == nil && !c.deferred {
			c.draft, err = w.store.Dir.Draft(folder, c.Data)
		}
		return err
	}
	var all io.Reader = bytes.NewReader(c.Data)
	if c.Stream != nil {
		all = io.MultiReader(all, c.Stream)
	}
	c.Data, c.Stream = nil, nil
	name, err := w.store.Dir.Spool(ctx, folder, all)
	if name != "" {
		c.spooled = &spooled{folder, name}
	}
	return err
}

// copySource makes the file for the new key of the rename at ops[i]. It makes
// none if the old key has no value; the plan then says so.
func (w *commit) copySource(ctx context.Context, i int) error {
	op := &w.ops[i]
	copyFrom := func(ext string, source vfs.Source) error {
		op.value.Encoded = codec.Encoded{Ext: ext, Stream: io.NewSectionReader(source, 0, math.MaxInt64)}
		return errors.Join(w.make(ctx, op, &op.value, op.To), source.Close())
	}
	switch earlier, written := w.writtenBefore(i); {
	case written && (earlier == nil || !earlier.made()):
		return nil
	case written && earlier.spooled == nil:
		op.value.Encoded = earlier.Encoded
		return w.make(ctx, op, &op.value, op.To)
	case written:
		source, err := w.store.Dir.FS.Open(w.store.Dir.In(earlier.spooled.folder, earlier.spooled.name))
		if err != nil {
			return err
		}
		return copyFrom(earlier.Ext, source)
	}
	var source vfs.Source
	err := w.store.withNewest(ctx, op.Key, func(found catalog.Found) (err error) {
		op.removal.source = found.Version
		source, err = w.store.Catalog.Open(found.Version)
		return err
	})
	if err != nil {
		op.removal.source = disk.Version{}
		return vfs.Ignore(err, ErrNotFound)
	}
	return copyFrom(op.removal.source.Ext, source)
}

// writtenBefore returns what the batch has put under the key of ops[i] by then,
// which is nil if it has removed the key.
func (w *commit) writtenBefore(i int) (value *content, written bool) {
	if w.written == nil || i < w.writtenTo {
		w.written, w.writtenTo = map[disk.Key]*content{}, 0
	}
	for ; w.writtenTo < i; w.writtenTo++ {
		switch op := &w.ops[w.writtenTo]; op.Kind {
		case OpStore:
			w.written[op.Key] = &op.value
		case OpDelete:
			w.written[op.Key] = nil
		case OpRename:
			w.written[op.Key], w.written[op.To] = nil, &op.value
		case OpCheck:
		}
	}
	value, written = w.written[w.ops[i].Key]
	return value, written
}

// forgetSources has the next attempt read the values of renames again.
func (w *commit) forgetSources() {
	for i := range w.ops {
		if op := &w.ops[i]; op.Kind == OpRename {
			w.discard(&op.value, true)
			op.value = content{}
		}
	}
}

// stopDeferring has the next attempt make every file first.
func (w *commit) stopDeferring() {
	for i := range w.ops {
		op := &w.ops[i]
		op.Deferred = false
		w.undefer(&op.value)
		if op.removal != nil {
			w.undefer(&op.removal.tombstone)
		}
	}
}

func (w *commit) undefer(c *content) {
	if c.deferred {
		w.discard(c, false)
		c.deferred = false
	}
}

func (w *commit) discard(c *content, spooledToo bool) {
	if c.draft != nil {
		c.draft.Discard()
	}
	if c.draft != nil || c.deferred {
		w.smallTotal.Add(-int64(len(c.Data)))
	}
	if c.spooled != nil && spooledToo {
		_ = w.store.Dir.DropSpooled(c.spooled.folder, c.spooled.name) // GC clears up after a failure
	}
}
