package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/parallel"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/internal/wal"
	"github.com/fsjournal/fsjournal/keys"
)

// Commit makes all of some operations or none, and returns a version for each. The
// version has no Ext where the key is absent afterwards and nothing was written.
func (s *Store) Commit(ctx context.Context, ops []Op, by Writer) ([]disk.Version, error) {
	if s.ReadOnly {
		return nil, ErrReadOnly
	}
	if err := s.enter(ctx); err != nil {
		return nil, err
	}
	defer s.leave()
	if len(ops) == 0 {
		return nil, nil
	}
	versions, err := s.commit(ctx, ops, by)
	s.countCommit(err)
	return versions, err
}

// commit is the commit protocol, and [wal.Log.Write] is the log's part of it.
func (s *Store) commit(ctx context.Context, ops []Op, by Writer) (versions []disk.Version, err error) {
	if err := s.checkWritable(ops); err != nil {
		return nil, err
	}
	if err := s.checkClock(ctx); err != nil && slices.ContainsFunc(ops, Op.addsValue) {
		return nil, err // deletes go on, to make room on a full disk
	}
	w := newCommit(s, ops, by)
	defer func() { w.cleanUp(err) }()

	for retries := (retries{}); ; {
		// Make the files first, so that a full disk or an unwritable folder fails
		// before anything is promised.
		err = w.prepare(ctx)
		if err == nil {
			// Conditional writers queue on the key's lock file.
			err = w.lockFirstKey(ctx)
		}
		if err == nil {
			// An edit by hand changes no name, so the log cannot show it.
			err = w.checkEdits(ctx)
		}
		if err == nil {
			// Under the append lock: check the conditions against all that is
			// logged, and give times. Then flush, and name the files.
			err = s.Log.Write(ctx, w.plan)
		}
		if err == nil {
			return w.versions, nil
		}
		w.notePlanned(nil)
		if err = w.handleWriteError(ctx, err, &retries); err != nil {
			return nil, err
		}
	}
}

// checkWritable refuses a write that could be logged but never applied.
func (s *Store) checkWritable(ops []Op) error {
	err := s.Dir.CheckIdentity()
	for i := 0; i < len(ops) && err == nil; i++ {
		switch op := &ops[i]; op.Kind {
		case OpStore:
			err = s.Dir.CheckName(op.Key, op.value.Ext, 0)
		case OpRename: // the value's extension is not known yet
			err = cmp.Or(s.Dir.CheckName(op.Key, keys.Moved, 0), s.Dir.CheckName(op.To, strings.Repeat("x", keys.MaxExt), 0))
		case OpDelete:
			err = s.Dir.CheckName(op.Key, keys.Deleted, 0)
		case OpCheck:
		}
	}
	return err
}

// retries is which remedies a write has had, of those that are tried only once.
type retries struct{ synced, checkpointed bool }

// handleWriteError returns nil if a write that has failed with err should be tried again.
func (w *commit) handleWriteError(ctx context.Context, err error, tried *retries) error {
	s := w.store
	switch busy, isBusy := errors.AsType[*keyBusyError](err); {
	case errors.Is(err, wal.ErrUnknownOutcome):
		return err

	case errors.Is(err, catalog.ErrStale):
		return nil

	case isBusy:
		// Waiting with a lock in hand could deadlock with another such writer.
		w.unlockFirstKey()
		return w.lockBusyKey(ctx, busy.key)

	case errors.Is(err, errLeased):
		w.unlockFirstKey() // the lease's holder may be waiting for it
		return s.cancelOnClose(ctx, func(ctx context.Context) error { return awaitFalse(ctx, w.awaitLease) })

	case errors.Is(err, errSourceChanged):
		w.forgetSources()
		return s.Log.Sync(ctx)

	case errors.Is(err, wal.ErrUnreadable) && !tried.synced:
		tried.synced = true // a failed flush has left a hole, which the next one fills
		return s.Log.Sync(ctx)

	case w.refused && !w.ops[0].Speculative:
		// The caller must be able to read what it was refused for, and a power cut
		// must not take that back.
		if syncErr := s.Log.Sync(ctx); syncErr != nil {
			return syncErr
		}

	case vfs.IsFull(err) && w.logging && !tried.checkpointed:
		tried.checkpointed = true // the log cannot grow, but it can start again
		w.stopDeferring()         // or values that have no room could fill it again
		if err := vfs.Ignore(s.Log.TryCheckpoint(ctx), wal.ErrTryLater); err == nil || s.Log.LacksRoom(err) {
			return nil
		}
	}
	return err
}

// cleanUp frees what the write still holds. The log may refer to spooled files
// unless it is certain that nothing was written. After a panic err is nil.
func (w *commit) cleanUp(err error) {
	unwritten := (err != nil || !w.logging) && !errors.Is(err, wal.ErrUnknownOutcome)
	_ = parallel.For(len(w.ops), parallel.Cores(), func(i int) error { // no step fails
		w.discard(&w.ops[i].value, unwritten)
		if r := w.ops[i].removal; r != nil {
			w.discard(&r.tombstone, unwritten)
		}
		if temp := w.ops[i].value.temp(); temp != "" && err != nil && !unwritten {
			w.store.Dir.Abandon(temp) // in case the record that refers to it is lost
		}
		return nil
	})
	for _, c := range w.superseded {
		if c.spooled != nil {
			_ = w.store.Dir.DropSpooled(c.spooled.folder, c.spooled.name) // GC clears up after a failure
		}
	}
	w.unlockFirstKey()
	var last disk.Folder
	for i := 0; i < len(w.ops) && unwritten; i++ {
		if folder := w.ops[i].target().Folder(); w.ops[i].value.tried && folder != last {
			last = folder
			if pending, _ := w.store.Log.HasPendingUnder(folder); !pending { // otherwise a round will fill or prune it
				_ = w.store.Dir.Prune(folder) // an empty one does no harm
			}
		}
	}
}
