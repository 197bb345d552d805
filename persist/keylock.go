package persist

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/disk"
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
	db      *DB
	key     disk.Key
	file    *lockfile.Lock // may be nil
	counted bool           // in db.lockFiles
}

// lockMutex returns a keyLock that has no file yet. Unless it is to wait, it fails
// with [lockfile.ErrBusy] if the key is held.
func (db *DB) lockMutex(ctx context.Context, k disk.Key, wait bool) (*keyLock, error) {
	if err := db.keyMutexes.lock(ctx, k, wait); err != nil {
		return nil, err
	}
	return &keyLock{db: db, key: k}, nil
}

func (l *keyLock) lockFile(ctx context.Context, wait bool) error {
	path := l.db.dir.LockPath(l.key)
	return l.db.dir.InFolder(l.key.Folder(), func() (err error) {
		if wait {
			l.file, err = lockfile.Acquire(ctx, path, lockfile.Exclusive)
		} else {
			l.file, err = lockfile.Try(path, lockfile.Exclusive)
		}
		return err
	})
}

// lockFileIfSpare takes the file if a descriptor can be spared within the timeout.
func (l *keyLock) lockFileIfSpare(ctx context.Context, timeout time.Duration) error {
	select {
	case l.db.lockFiles <- struct{}{}:
	default:
		select {
		case l.db.lockFiles <- struct{}{}:
		case <-time.After(timeout):
			return nil
		}
	}
	l.counted = true
	return l.lockFile(ctx, true)
}

// covers reports whether l holds the lock file at path. It may be nil.
func (l *keyLock) covers(path string) bool { return l != nil && l.file != nil && l.file.Covers(path) }

// unlock takes the lock file along if the key has no file that GC would remove it with.
func (l *keyLock) unlock() error {
	db := l.db
	defer db.keyMutexes.unlock(l.key)
	if l.counted {
		defer func() { <-db.lockFiles }()
	}
	if l.file == nil {
		return nil
	}
	var found [1]catalog.Found
	if db.catalog.Lookup(context.Background(), new(catalog.View), []disk.Key{l.key}, found[:]) != nil || found[0].Ext != "" {
		return l.file.Release()
	}
	return errors.Join(l.file.Remove(), db.dir.Prune(l.key.Folder()))
}

// awaitUnlocked returns once nobody holds a key.
func (db *DB) awaitUnlocked(ctx context.Context, k disk.Key) error {
	if err := db.keyMutexes.lock(ctx, k, true); err != nil {
		return err
	}
	db.keyMutexes.unlock(k)
	return db.awaitLockFile(ctx, k)
}

func (db *DB) awaitLockFile(ctx context.Context, k disk.Key) error {
	return lockfile.Poll(ctx, func() error {
		held, err := lockfile.Held(db.dir.LockPath(k))
		if held {
			return lockfile.ErrBusy
		}
		return err
	})
}

// keyMutexes is a first-come, first-served mutex for every key. The zero value is
// ready to use.
type keyMutexes struct {
	mu    sync.Mutex
	inUse map[disk.Key]*keyMutex
}

type keyMutex struct {
	held     chan struct{}
	users    int         // the holder and those who wait
	fileless atomic.Bool // the holder is an Update without the lock file
}

func (m *keyMutexes) lock(ctx context.Context, k disk.Key, wait bool) error {
	m.mu.Lock()
	mutex := m.inUse[k]
	if mutex == nil {
		defer m.mu.Unlock()
		if m.inUse == nil {
			m.inUse = map[disk.Key]*keyMutex{}
		}
		mutex = &keyMutex{held: make(chan struct{}, 1), users: 1}
		mutex.held <- struct{}{}
		m.inUse[k] = mutex
		return nil
	}
	if !wait {
		m.mu.Unlock()
		return lockfile.ErrBusy
	}
	mutex.users++
	m.mu.Unlock()

	select {
	case mutex.held <- struct{}{}:
		return nil
	case <-ctx.Done():
		m.leave(k)
		return ctx.Err()
	}
}

func (m *keyMutexes) unlock(k disk.Key) {
	mutex := m.leave(k)
	mutex.fileless.Store(false)
	<-mutex.held
}

func (m *keyMutexes) leave(k disk.Key) *keyMutex {
	m.mu.Lock()
	defer m.mu.Unlock()
	mutex := m.inUse[k]
	mutex.users--
	if mutex.users == 0 {
		delete(m.inUse, k)
	}
	return mutex
}

// markFileless has commits respect a key's mutex as they do a lock file, until the
// caller unlocks it.
func (m *keyMutexes) markFileless(k disk.Key) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.inUse[k].fileless.Store(true)
}

func (m *keyMutexes) fileless(k disk.Key) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.inUse[k] != nil && m.inUse[k].fileless.Load()
}
