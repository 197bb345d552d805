package store

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/petermattis/goid"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/lockfile"
)

// keyMutexes is a first-come, first-served mutex for every key. The zero value is
// ready to use.
type keyMutexes struct {
	mu    sync.Mutex
	inUse map[disk.Key]*keyMutex
}

type keyMutex struct {
	held     chan struct{}
	users    int          // the holder and those who wait
	holder   atomic.Int64 // the goroutine that took it
	fileless atomic.Bool  // the holder is an Update without the lock file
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
		mutex.holder.Store(goid.Get())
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
		mutex.holder.Store(goid.Get())
		return nil
	case <-ctx.Done():
		m.leave(k)
		return ctx.Err()
	}
}

func (m *keyMutexes) unlock(k disk.Key) {
	mutex := m.leave(k)
	mutex.fileless.Store(false)
	mutex.holder.Store(0)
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

func (m *keyMutexes) heldByCaller(k disk.Key) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.inUse[k] != nil && m.inUse[k].holder.Load() == goid.Get()
}

func (m *keyMutexes) fileless(k disk.Key) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.inUse[k] != nil && m.inUse[k].fileless.Load()
}
