package simfs

import (
	"io/fs"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// tryLock is flock: a failed upgrade drops the shared lock.
func (f *file) tryLock(exclusive bool) bool {
	f.proc.disk.unlock(f.handle)
	for _, held := range f.node.locks {
		if (held || exclusive) && !f.proc.disk.opts.NoLocks {
			return false
		}
	}
	if f.node.locks == nil {
		f.node.locks = map[*handle]bool{}
	}
	f.node.locks[f.handle] = exclusive
	return true
}

func (f *file) TryLock(exclusive bool) (ok bool, err error) {
	err = f.do(TryLock, func() error {
		ok = f.tryLock(exclusive)
		return nil
	})
	return ok, err
}

func (f *file) Lock() error {
	return f.do(Lock, func() error {
		for !f.tryLock(true) {
			f.proc.disk.unlocked.Wait()
			if f.closed {
				return fs.ErrClosed
			}
		}
		return nil
	})
}

func (f *file) Unlock() error { return f.always(Unlock, f.proc.disk.unlock) }

// pathLock opens its path for each attempt, and keeps it open while it is locked.
type pathLock struct {
	proc *Process
	path string
	held vfs.File
}

// NewLock implements [vfs.FS].
func (p *Process) NewLock(path string) vfs.Lock { return &pathLock{proc: p, path: path} }

func (l *pathLock) TryLock() (bool, error)  { return l.try(true) }
func (l *pathLock) TryRLock() (bool, error) { return l.try(false) }

func (l *pathLock) try(exclusive bool) (ok bool, err error) {
	if l.held == nil {
		if l.held, err = l.proc.Open(l.path); err != nil {
			return false, err
		}
	}
	ok, err = l.held.TryLock(exclusive)
	if !ok {
		_ = l.Unlock() // the attempt's outcome is what matters
	}
	return ok, err
}

func (l *pathLock) Unlock() error {
	f := l.held
	if f == nil {
		return nil
	}
	l.held = nil
	return f.Close()
}

func (l *pathLock) Stat() (vfs.Info, error) {
	if l.held == nil {
		return l.proc.Stat(l.path)
	}
	return l.held.Stat()
}
