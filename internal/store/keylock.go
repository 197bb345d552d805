package store

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/lockfile"
)

// keyLock is a hold on one key. It has two parts: the key's mutex in this handle,
// where goroutines wait without a descriptor, and the lock file, which excludes
// other handles and processes.
//
// The store's own locks go without the file when descriptors run short. Waiting
// for one could deadlock, as its holder may be an Update that is waiting for us.
// The commit then checks that nobody else holds the file.
type keyLock struct {
	store   *Store
	key     disk.Key
	file    *lockfile.Lock // may be nil
	counted bool           // in s.lockFiles
}

// lockMutex returns a keyLock that has no file yet. Unless it is to wait, it fails
// with [lockfile.ErrBusy] if the key is held.
func (s *Store) lockMutex(ctx context.Context, k disk.Key, wait bool) (*keyLock, error) {
	if err := s.keyMutexes.lock(ctx, k, wait); err != nil {
		return nil, err
	}
	return &keyLock{store: s, key: k}, nil
}

func (l *keyLock) lockFile(ctx context.Context, wait bool) error {
	path := l.store.Dir.LockPath(l.key)
	return l.store.Dir.InFolder(l.key.Folder(), func() (err error) {
		if wait {
			l.file, err = lockfile.Acquire(ctx, path, lockfile.Exclusive)
		} else if l.file = l.store.reuseLockFile(path); l.file == nil {
			l.file, err = lockfile.Try(path, lockfile.Exclusive)
		}
		return err
	})
}

// unusedLocks is how many lock files of deleted keys a handle remembers.
const unusedLocks = 256

// reuseLockFile locks a path that has no file by moving a deleted key's lock file there, or returns nil. A queue
// would otherwise free an inode for each job, and ext4 without a journal passes over all those to allocate one.
func (s *Store) reuseLockFile(path string) *lockfile.Lock {
	for {
		var old string
		select {
		case old = <-s.unusedLockFiles:
		default:
			return nil
		}
		lock, err := lockfile.TryExisting(old, lockfile.Exclusive)
		if err != nil {
			continue // GC or another holder has it
		}
		if filepath.Dir(old) == filepath.Dir(path) && lock.Move(path) == nil {
			return lock
		}
		_ = lock.Remove() // or else GC does
		return nil
	}
}

// lockFileIfSpare takes the file if a descriptor, and room on the disk, can be spared.
func (l *keyLock) lockFileIfSpare(ctx context.Context) error {
	select {
	case l.store.lockFiles <- struct{}{}:
		l.counted = true
	default:
		return nil
	}
	if err := l.lockFile(ctx, true); !vfs.IsFull(err) {
		return err
	}
	return nil
}

// covers reports whether l holds the lock file at path. It may be nil.
func (l *keyLock) covers(path string) bool { return l != nil && l.file != nil && l.file.Covers(path) }

// unlock takes the lock file along if the key has no file that GC would remove it with.
func (l *keyLock) unlock() error {
	s := l.store
	defer s.keyMutexes.unlock(l.key)
	if l.counted {
		defer func() { <-s.lockFiles }()
	}
	if l.file == nil {
		return nil
	}
	var found [1]catalog.Found
	if s.Catalog.Lookup(context.Background(), new(catalog.View), []disk.Key{l.key}, found[:]) != nil || found[0].Live() {
		return l.file.Release()
	}
	if found[0].Tombstone() {
		err := l.file.Release()
		select {
		case s.unusedLockFiles <- s.Dir.LockPath(l.key): // unless it is reused, GC removes it
		default:
		}
		return err
	}
	return errors.Join(l.file.Remove(), s.Dir.Prune(l.key.Folder()))
}

// awaitUnlocked returns once nobody holds a key.
func (s *Store) awaitUnlocked(ctx context.Context, k disk.Key) error {
	if err := s.keyMutexes.lock(ctx, k, true); err != nil {
		return err
	}
	s.keyMutexes.unlock(k)
	return s.awaitLockFile(ctx, k)
}

func (s *Store) awaitLockFile(ctx context.Context, k disk.Key) error {
	var err error
	waitErr := awaitFalse(ctx, func() (held bool) {
		held, err = lockfile.Held(s.Dir.LockPath(k))
		return held
	})
	return cmp.Or(waitErr, err)
}

func awaitFalse(ctx context.Context, busy func() bool) error {
	return lockfile.Poll(ctx, func() error {
		if busy() {
			return lockfile.ErrBusy
		}
		return nil
	})
}
