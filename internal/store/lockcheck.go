package store

import (
	"context"
	"slices"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/lockfile"
)

// The functions in this file make a conditional write respect the locks of its keys.

// lockFirstKey takes the lock of the first key that is written on a
// condition, so that writers of one key take turns. A batch's other locks are
// only looked at, by checkLocks: holding them all would take a descriptor each.
func (w *commit) lockFirstKey(ctx context.Context) error {
	i := slices.IndexFunc(w.ops, func(op Op) bool { return op.conditional() && op.Kind != OpCheck })
	if i < 0 || w.Held != nil || w.lockTried {
		return nil
	}
	w.lockTried = true
	return w.store.cancelOnClose(ctx, func(ctx context.Context) (err error) {
		w.firstLock, err = w.store.lockMutex(ctx, w.ops[i].Key, true)
		if err != nil {
			return err
		}
		return w.firstLock.lockFileIfSpare(ctx)
	})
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
	for _, v := range w.assumed {
		k := v.Key
		if !w.Held.holds(func(l *keyLock) bool { return l.key == k && l.file == nil }) {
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
			} else if busy && w.Held.holds(func(l *keyLock) bool { return l.key == k }) {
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
		return w.firstLock != nil && match(w.firstLock) || w.Held.holds(match)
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
