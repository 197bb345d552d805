package lockfile

import (
	"context"
	"sync"

	"github.com/fsjournal/fsjournal/internal/retry"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// Mutex is an exclusive lock that is taken often, on a file that is never
// removed and is locked in no other way. It keeps the file open, which makes it
// much cheaper than [Acquire].
type Mutex struct {
	fsys vfs.FS
	path string
	turn turn
	file vfs.File // nil until the first lock, after a failed unlock, and while a goroutine waits on it

	mu      sync.Mutex
	waiting bool        // a goroutine is blocked on the lock
	taker   chan locked // where that is to pass the lock; nil if its caller has given up
}

type locked struct {
	file vfs.File
	err  error
}

// NewMutex returns an unlocked Mutex on an existing file.
func NewMutex(path string) *Mutex {
	return &Mutex{fsys: vfs.At(path), path: path, turn: newTurn()}
}

// Lock waits for the lock until ctx ends.
func (m *Mutex) Lock(ctx context.Context) error {
	if err := m.turn.take(ctx); err != nil {
		return err
	}
	err := m.lockFile(ctx)
	if err != nil {
		m.turn.give()
	}
	return err
}

func (m *Mutex) lockFile(ctx context.Context) (err error) {
	if m.file == nil {
		if m.file, err = m.fsys.Open(m.path); err != nil {
			return err
		}
	}
	if retry.ReportsLongWaits() {
		defer retry.ReportIfLong(busyError(m.path)).Stop()
	}
	if ctx.Done() == nil {
		return m.file.Lock()
	}
	if ok, err := m.file.TryLock(true); ok || err != nil {
		return err
	}
	// The system call cannot be cancelled, so a goroutine makes it. One serves all later callers too.
	taker := make(chan locked, 1)
	m.mu.Lock()
	m.taker = taker
	if !m.waiting {
		go m.wait(m.file)
		m.waiting, m.file = true, nil
	}
	m.mu.Unlock()
	var got locked
	select {
	case got = <-taker:
	case <-ctx.Done():
		m.mu.Lock()
		passed := m.taker == nil
		m.taker = nil
		m.mu.Unlock()
		if !passed {
			return ctx.Err()
		}
		got = <-taker
	}
	_ = m.Close() // it holds no lock
	m.file = got.file
	return got.err
}

func (m *Mutex) wait(file vfs.File) {
	err := file.Lock()
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.taker == nil {
		_ = file.Close() // which drops the lock, whatever it returns
	} else {
		m.taker <- locked{file, err}
	}
	m.waiting, m.taker = false, nil
}

// Unlock gives up the lock.
func (m *Mutex) Unlock() {
	if m.file.Unlock() != nil {
		_ = m.Close() // which drops the lock, whatever it returns
	}
	m.turn.give()
}

// Close closes the file of a Mutex that nobody is using.
func (m *Mutex) Close() error {
	file := m.file
	m.file = nil
	if file == nil {
		return nil
	}
	return file.Close()
}
