package persist

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/unicode/norm"

	"github.com/fsjournal/fsjournal/internal/disk"
)

// Lock is a hold on some keys of a class, across goroutines and processes. While
// it lasts, other Locks, [DB.Update], [DB.FetchLatest] and writes with a condition
// on those keys wait. Reads and plain writes do not. It ends with its process.
//
// The holder makes its own conditional writes through the Lock.
type Lock struct {
	db    *DB
	class string

	mu   sync.RWMutex
	keys []*keyLock
}

// Lock waits until it holds all the keys, which need not exist. Every write that
// was conditional on them has then either taken effect or is yet to be checked.
// Each key takes a file descriptor.
func (db *DB) Lock(ctx context.Context, class string, keys ...string) (*Lock, error) {
	return db.lock(ctx, class, keys, true)
}

// TryLock is [DB.Lock] that fails with [github.com/fsjournal/fsjournal/lockfile.ErrBusy] if someone holds a key.
func (db *DB) TryLock(ctx context.Context, class string, keys ...string) (*Lock, error) {
	return db.lock(ctx, class, keys, false)
}

func (db *DB) lock(ctx context.Context, class string, keys []string, wait bool) (*Lock, error) {
	valid, err := validKeys(class, keys)
	if err != nil {
		return nil, err
	}
	// One order rules out deadlock, also where two spellings share a lock file.
	folded := func(k disk.Key) string { return strings.ToLower(norm.NFD.String(k.Name)) + "\x00" + k.Name }
	slices.SortFunc(valid, func(a, b disk.Key) int { return strings.Compare(folded(a), folded(b)) })

	return db.newLock(ctx, class, func(ctx context.Context, l *Lock) error {
		var last *keyLock
		for _, k := range valid {
			if last.covers(db.dir.LockPath(k)) {
				continue
			}
			last, err = db.lockMutex(ctx, k, wait)
			if err != nil {
				return err
			}
			l.keys = append(l.keys, last)
			// Taking a job, or erasing a member, starts with a lock.
			if err := db.makingRoom(ctx, func() error { return last.lockFile(ctx, wait) }); err != nil {
				return err
			}
		}
		return nil
	})
}

// newLock returns a Lock on the keys that acquire adds to it.
func (db *DB) newLock(ctx context.Context, class string, acquire func(context.Context, *Lock) error) (*Lock, error) {
	l := &Lock{db: db, class: class}
	err := db.changing(ctx, func(ctx context.Context) error {
		err := acquire(ctx, l)
		if err == nil {
			// The last holder may have died with its write logged but not yet visible.
			err = db.log.Sync(ctx)
		}
		if err != nil {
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
	for _, key := range l.keys {
		err = errors.Join(err, key.unlock())
	}
	l.keys = nil
	l.db.untrack(lockCloser{l})
	return err
}

type lockCloser struct{ lock *Lock }

func (c lockCloser) Close() error { return c.lock.Unlock() }

// holds reports whether any of the keys satisfies match. The Lock may be nil.
func (l *Lock) holds(match func(*keyLock) bool) bool {
	if l == nil {
		return false
	}
	l.mu.RLock()
	defer l.mu.RUnlock()
	return slices.ContainsFunc(l.keys, match)
}
