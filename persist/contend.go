package persist

import (
	"context"
	"slices"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/lockfile"
)

// This file is how a conditional write respects the locks of its keys.

// lockFirstKey takes the lock file of the first key that is written on a
// condition, so that writers of one key take turns. A batch's other locks are
// only looked at, by checkLocks: holding them all would take a descriptor each.
func (w *writing) lockFirstKey(ctx context.Context) error {
	i := slices.IndexFunc(w.ops, func(op operation) bool { return op.conditional() && op.kind != opCheck })
	if i < 0 || w.held != nil || w.lockTried {
		return nil
	}
	w.lockTried, w.firstKey = true, w.ops[i].key
	select {
	case w.db.keyLocks <- struct{}{}:
	default:
		return nil // checkLocks alone is enough
	}
	err := w.db.untilClose(ctx, func(ctx context.Context) (err error) {
		w.firstLock, err = w.db.lockKey(ctx, w.firstKey, lockfile.Acquire)
		return err
	})
	if err != nil {
		<-w.db.keyLocks
	}
	if vfs.IsFull(err) {
		return nil
	}
	return err
}

func (w *writing) unlockFirstKey() {
	if w.firstLock != nil {
		_ = w.db.unlockKey(w.firstKey, w.firstLock) // no failure here changes the write's outcome
		w.firstLock = nil
		<-w.db.keyLocks
	}
}

// keyBusyError means that someone else holds the lock of a key with a condition.
type keyBusyError struct{ key disk.Key }

func (e *keyBusyError) Error() string { return keyError(e.key, lockfile.ErrBusy).Error() }

// checkLocks runs under the append lock. Whoever takes a key's lock passes
// through that next, so either this sees the holder or the holder sees the write.
func (w *writing) checkLocks() error {
	for i := range w.ops {
		if !w.ops[i].conditional() {
			continue
		}
		for _, k := range w.ops[i].keys() {
			if w.firstLock != nil && k == w.firstKey || w.held.has(k) {
				continue
			}
			path := w.db.dir.LockPath(k)
			if held, err := lockfile.Held(path); err != nil {
				return err
			} else if held && !w.held.covers(path) && (w.firstLock == nil || !w.firstLock.Covers(path)) {
				return &keyBusyError{k}
			}
		}
	}
	return nil
}
