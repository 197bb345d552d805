package lockfile

import (
	"context"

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
	file vfs.File // nil until the first lock, and after a failed unlock or a wait that failed

	sleeper sleeper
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
	m.file, err = m.sleeper.lock(ctx, m.file, func() {})
	return err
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
