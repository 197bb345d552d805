package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/lockfile"
)

// The functions in this file make a conditional write respect the locks of its keys.

// lockFirstKey takes the lock of the first key that is written on a
// condition, so that writers of one key take turns. A batch's other locks are
// only looked at, by checkLocks: holding them all would take a descriptor each.
func (w *commit) lockFirstKey(ctx context.Context) error {
	i := slices.IndexFunc(w.ops, func(op Op) bool { return op.conditional() && op.Kind != OpCheck })
	if i < 0 || len(w.Held) > 0 || w.tx != nil || w.lockTried {
		return nil
	}
	w.lockTried = true
	return w.lockAsFirst(ctx, w.ops[i].Key)
}

func (w *commit) lockAsFirst(ctx context.Context, k disk.Key) error {
	return w.store.awaitKey(ctx, k, func(ctx context.Context) (err error) {
		w.firstLock, err = w.store.lockMutex(ctx, k, true)
		if err != nil {
			return err
		}
		return w.firstLock.lockFileIfSpare(ctx)
	})
}

// lockBusyKey waits for a key that has stopped an attempt, and holds it for the next. If all its
// waiters tried again whenever it was released, the work would grow with the square of their number.
//
// It holds no key that sorts after an earlier such key, or two writers could swap theirs forever.
func (w *commit) lockBusyKey(ctx context.Context, k disk.Key) error {
	if last := w.busyKey; last.Class == "" || k.Class < last.Class || k.Class == last.Class && k.Name <= last.Name {
		w.busyKey = k
		if err := w.lockAsFirst(ctx, k); err != nil || w.firstLock.file != nil {
			return err
		}
		w.unlockFirstKey()
	}
	return w.store.awaitKey(ctx, k, func(ctx context.Context) error { return w.store.awaitUnlocked(ctx, k) })
}

// ownLockWait is how long a write waits for a lock that its own goroutine took. That may have handed it to another.
const ownLockWait = time.Second

// awaitKey runs a wait for a key's lock, and fails with [ErrOwnLock] if that would never end.
func (s *Store) awaitKey(ctx context.Context, k disk.Key, wait func(context.Context) error) error {
	if s.keyMutexes.heldByCaller(k) {
		var cancel func()
		ctx, cancel = context.WithTimeoutCause(ctx, ownLockWait, ErrOwnLock)
		defer cancel()
	}
	err := s.cancelOnClose(ctx, wait)
	if err != nil && errors.Is(context.Cause(ctx), ErrOwnLock) {
		return KeyError(k, ErrOwnLock)
	}
	return err
}

func (w *commit) unlockFirstKey() {
	if w.firstLock != nil {
		_ = w.firstLock.unlock() // no failure here changes the write's outcome
		w.firstLock = nil
	}
}

// keyBusyError means that someone else holds the lock of a key with a condition.
type keyBusyError struct{ key disk.Key }

func (e *keyBusyError) Error() string { return KeyError(e.key, lockfile.ErrBusy).Error() }

// checkLocks runs under the append lock. Whoever takes a key's lock passes
// through that next, so either this sees the holder or the holder sees the write.
func (w *commit) checkLocks() error {
	for _, a := range w.assumed() {
		k := a.Key
		if !w.Held.hold(func(l *keyLock) bool { return l.key == k && l.file == nil }) {
			continue
		}
		// An Update without the lock file starts again if someone has taken that.
		if busy, err := w.lockedByOthers(k); err != nil {
			return err
		} else if busy {
			return errOutdated
		}
	}
	for i := range w.ops {
		if !w.ops[i].conditional() {
			continue
		}
		for _, k := range w.ops[i].keys() {
			if busy, err := w.lockedByOthers(k); err != nil {
				return err
			} else if busy && w.Held.hold(func(l *keyLock) bool { return l.key == k }) {
				return errOutdated // waiting for the key would be waiting for ourselves
			} else if busy {
				return &keyBusyError{k}
			}
		}
	}
	return nil
}

func (w *commit) lockedByOthers(k disk.Key) (bool, error) {
	ours := func(match func(*keyLock) bool) bool {
		return w.firstLock != nil && match(w.firstLock) || w.Held.hold(match)
	}
	if ours(func(l *keyLock) bool { return l.key == k && l.file != nil }) {
		return false, nil
	}
	path := w.store.Dir.LockPath(k)
	busy, err := lockfile.Held(path)
	if err != nil {
		return false, err
	}
	if busy {
		return !ours(func(l *keyLock) bool { return l.covers(path) }), nil
	}
	return w.store.keyMutexes.fileless(k) && !ours(func(l *keyLock) bool { return l.key == k }), nil
}
