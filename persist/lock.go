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

func (l *Lock) has(k disk.Key) bool {
	if l == nil {
		return false
	}
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.files != nil && slices.Contains(l.keys, k)
}
