package persist

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/unicode/norm"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/lockfile"
)

// Lock is a hold on some keys of a class, across goroutines and processes. While
// it lasts, other Locks, [DB.Update], [DB.FetchLatest] and writes with a condition
// on those keys wait. Reads and plain writes do not. It ends with its process.
//
// The holder makes its own conditional writes through the Lock.
type Lock struct {
	db    *DB
	class string

	mu    sync.RWMutex
	keys  []disk.Key
	files []*lockfile.Lock // one for each of keys
}

// Lock waits until it holds all the keys, which need not exist. Every write that
// was conditional on them has then either taken effect or is yet to be checked.
// Each key takes a file descriptor.
func (db *DB) Lock(ctx context.Context, class string, keys ...string) (*Lock, error) {
	return db.lock(ctx, class, keys, lockfile.Acquire)
}

// TryLock is [DB.Lock] that fails with [lockfile.ErrBusy] if someone holds a key.
func (db *DB) TryLock(ctx context.Context, class string, keys ...string) (*Lock, error) {
	return db.lock(ctx, class, keys, func(_ context.Context, path string, mode lockfile.Mode) (*lockfile.Lock, error) {
		return lockfile.Try(path, mode)
	})
}

// locker is [lockfile.Acquire], or something like it.
type locker func(context.Context, string, lockfile.Mode) (*lockfile.Lock, error)

func (db *DB) lock(ctx context.Context, class string, keys []string, take locker) (*Lock, error) {
	valid, err := validKeys(class, keys)
	if err != nil {
		return nil, err
	}
	// One order rules out deadlock, also where two spellings share a lock file.
	folded := func(k disk.Key) string { return strings.ToLower(norm.NFD.String(k.Name)) + "\x00" + k.Name }
	slices.SortFunc(valid, func(a, b disk.Key) int { return strings.Compare(folded(a), folded(b)) })

	l := &Lock{db: db, class: class}
	err = db.changing(ctx, func(ctx context.Context) error {
		if err := l.acquire(ctx, valid, take); err != nil {
			return errors.Join(err, l.Unlock())
		}
		db.track(lockCloser{l})
		return nil
	})
	if err != nil {
		return nil, err
	}
	return l, nil
}

func (l *Lock) acquire(ctx context.Context, keys []disk.Key, take locker) error {
	for _, k := range keys {
		if last := len(l.files) - 1; last >= 0 && l.files[last].Covers(l.db.dir.LockPath(k)) {
			continue
		}
		file, err := l.db.lockKey(ctx, k, take)
		if err != nil {
			return err
		}
		l.keys, l.files = append(l.keys, k), append(l.files, file)
	}
	// The last holder may have died with its write logged but not yet visible.
	return l.db.log.Sync(ctx)
}

// Store is [DB.Store] in the Lock's class, for its holder.
func (l *Lock) Store(ctx context.Context, key string, value any, opts ...WriteOption) (Version, error) {
	return l.db.commitOne(ctx, request{kind: opStore, class: l.class, key: key, value: value, writeOptions: optionsOf(opts)}, l)
}

// Commit is [DB.Commit] for the Lock's holder.
func (l *Lock) Commit(ctx context.Context, b *Batch) ([]Version, error) {
	return l.db.commitBatch(ctx, b, l)
}

// Unlock releases the keys. Calling it again does nothing.
func (l *Lock) Unlock() (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, file := range l.files {
		err = errors.Join(err, l.db.unlockKey(l.keys[i], file))
	}
	l.files = nil
	l.db.untrack(lockCloser{l})
	return err
}

type lockCloser struct{ lock *Lock }

func (c lockCloser) Close() error { return c.lock.Unlock() }

func (l *Lock) covers(path string) bool {
	if l == nil {
		return false
	}
	l.mu.RLock()
	defer l.mu.RUnlock()
	return slices.ContainsFunc(l.files, func(file *lockfile.Lock) bool { return file.Covers(path) })
}

func (db *DB) lockKey(ctx context.Context, k disk.Key, take locker) (file *lockfile.Lock, err error) {
	err = db.dir.InFolder(k.Folder(), func() (err error) {
		file, err = take(ctx, db.dir.LockPath(k), lockfile.Exclusive)
		return err
	})
	return file, err
}

// unlockKey takes the lock file along if the key has no file that GC would
// remove it with.
func (db *DB) unlockKey(k disk.Key, file *lockfile.Lock) error {
	var found [1]catalog.Found
	if db.catalog.Lookup(context.Background(), new(catalog.View), []disk.Key{k}, found[:]) != nil || found[0].Ext != "" {
		return file.Release()
	}
	return errors.Join(file.Remove(), db.dir.Prune(k.Folder()))
}

func (db *DB) awaitUnlocked(ctx context.Context, k disk.Key) error {
	return lockfile.Poll(ctx, func() error {
		held, err := lockfile.Held(db.dir.LockPath(k))
		if held {
			return lockfile.ErrBusy
		}
		return err
	})
}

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

func (l *Lock) has(k disk.Key) bool {
	if l == nil {
		return false
	}
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.files != nil && slices.Contains(l.keys, k)
}
