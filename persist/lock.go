package persist

import (
	"context"

	"github.com/fsjournal/fsjournal/internal/store"
)

// Lock is a hold on some keys of a class, across goroutines and processes. While
// it lasts, other Locks, [DB.Update], [DB.FetchLatest] and writes with a condition
// on those keys wait. Reads and plain writes do not. It ends with its process.
//
// The holder makes its own conditional writes through the Lock, or with [Holding]. Any other
// by the goroutine that took the lock fails with [ErrOwnLock] after a second.
type Lock struct {
	db    *DB
	class string
	held  *store.Lock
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
	held, err := db.store.Lock(ctx, valid, wait)
	if err != nil {
		return nil, err
	}
	return &Lock{db, class, held}, nil
}

// Store is [DB.Store] in the Lock's class, for its holder.
func (l *Lock) Store(ctx context.Context, key string, value any, opts ...WriteOption) (Version, error) {
	return l.db.commitOne(ctx, request{kind: store.OpStore, class: l.class, key: key, value: value, writeOptions: optionsOf(opts)}, store.Locks{l.held})
}

// Commit is [DB.Commit] for the Lock's holder.
func (l *Lock) Commit(ctx context.Context, b *Batch) ([]Version, error) {
	return l.db.commit(ctx, b, store.Locks{l.held})
}

// Unlock releases the keys. Calling it again does nothing.
func (l *Lock) Unlock() error { return l.held.Close() }
