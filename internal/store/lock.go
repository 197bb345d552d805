package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/lockfile"
	"golang.org/x/text/unicode/norm"
)

// Lock is a hold on some keys, across goroutines and processes.
type Lock struct {
	store *Store

	mu   sync.RWMutex
	keys []*keyLock
}

// Lock takes the locks of some keys of one class, which it sorts. Unless it is to wait,
// it fails with lockfile.ErrBusy if someone holds one.
func (s *Store) Lock(ctx context.Context, keys []disk.Key, wait bool) (*Lock, error) {
	// One order rules out deadlock, also where two spellings share a lock file.
	folded := func(k disk.Key) string { return strings.ToLower(norm.NFD.String(k.Name)) + "\x00" + k.Name }
	slices.SortFunc(keys, func(a, b disk.Key) int { return strings.Compare(folded(a), folded(b)) })

	return s.newLock(ctx, wait, func(ctx context.Context, l *Lock) (err error) {
		var last *keyLock
		for _, k := range keys {
			if last.covers(s.Dir.LockPath(k)) {
				continue
			}
			last, err = s.lockMutex(ctx, k, wait)
			if err != nil {
				return err
			}
			l.keys = append(l.keys, last)
			// Taking a job, or erasing a member, starts with a lock.
			if err := s.WithRoom(ctx, false, func() error { return last.lockFile(ctx, wait) }); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *Store) lockForUpdate(ctx context.Context, k disk.Key) (*Lock, error) {
	return s.newLock(ctx, true, func(ctx context.Context, l *Lock) error {
		key, err := s.lockMutex(ctx, k, true)
		if err != nil {
			return err
		}
		l.keys = append(l.keys, key)
		err = key.lockFileIfSpare(ctx)
		if key.file == nil {
			s.keyMutexes.markFileless(k)
		}
		return err
	})
}

// newLock returns a Lock on the keys that acquire adds to it, once no transaction has a lease on them.
func (s *Store) newLock(ctx context.Context, wait bool, acquire func(context.Context, *Lock) error) (*Lock, error) {
	l := &Lock{store: s}
	err := s.WhileOpenWritable(ctx, func(ctx context.Context) error {
		for {
			err := acquire(ctx, l)
			if err == nil {
				// The last holder may have died with its write logged but not yet visible.
				err = s.Log.Sync(ctx)
			}
			if err != nil {
				return errors.Join(err, l.Close())
			}
			i := slices.IndexFunc(l.keys, func(held *keyLock) bool { return s.leases.Blocks(held.key, nil) })
			if i < 0 {
				s.handles.Store(l, nil)
				return nil
			}
			leased := l.keys[i].key
			if err := l.Close(); err != nil || !wait {
				return cmp.Or(err, lockfile.ErrBusy)
			}
			if err := awaitFalse(ctx, func() bool { return s.leases.Blocks(leased, nil) }); err != nil {
				return err
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return l, nil
}

// Close releases the keys. Calling it again does nothing.
func (l *Lock) Close() (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, key := range l.keys {
		err = errors.Join(err, key.unlock())
	}
	l.keys = nil
	l.store.handles.Delete(l)
	return err
}

// Locks is the locks that a writer holds. Any of them may be nil.
type Locks []*Lock

// hold reports whether any of their keys satisfies match.
func (locks Locks) hold(match func(*keyLock) bool) bool {
	return slices.ContainsFunc(locks, func(l *Lock) bool { return l.holds(match) })
}

func (l *Lock) holds(match func(*keyLock) bool) bool {
	if l == nil {
		return false
	}
	l.mu.RLock()
	defer l.mu.RUnlock()
	return slices.ContainsFunc(l.keys, match)
}
