// Package lockfile takes the locks that goroutines and processes share.
//
// A lock excludes other goroutines as it does other processes, and ends with
// the process that holds it. A lock file may be removed at any time by its
// exclusive holder: whoever was waiting moves to the file that takes its place,
// so there is never a second holder.
package lockfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// Mode says whom a lock excludes.
type Mode bool

// The modes of a lock.
const (
	Shared    Mode = false // excludes exclusive holders
	Exclusive Mode = true  // excludes every other holder
)

// ErrBusy means that a lock could not be had without waiting.
var ErrBusy = errors.New("the lock is held")

// Lock is a held lock. It must be released once.
type Lock struct {
	fsys  vfs.FS
	path  string
	info  vfs.Info // of the file, when it was locked
	held  holder
	leave func() // lets the next goroutine have its turn
}

// holder is an open file that has a lock.
type holder interface {
	Stat() (vfs.Info, error)
	Unlock() error
}

// Try is [Acquire] that fails with [ErrBusy] instead of waiting.
func Try(path string, mode Mode) (*Lock, error) {
	for {
		l, err := TryExisting(path, mode)
		if !errors.Is(err, fs.ErrNotExist) {
			return l, err
		}
		fsys := vfs.At(path)
		perm, err := vfs.PermOf(fsys, filepath.Dir(path))
		if err != nil {
			return nil, err
		}
		if err := vfs.Touch(fsys, path, perm); err != nil {
			return nil, err
		}
	}
}

// TryExisting is [Try] that fails with [fs.ErrNotExist] instead of making the file.
func TryExisting(path string, mode Mode) (*Lock, error) {
	fsys := vfs.At(path)
	for {
		file := fsys.NewLock(path)
		try := file.TryRLock
		if mode == Exclusive {
			try = file.TryLock
		}
		if ok, err := try(); err != nil {
			return nil, err
		} else if !ok {
			return nil, ErrBusy
		}
		l := &Lock{fsys: fsys, path: path, held: file, leave: func() {}}
		if stale, err := l.releaseIfStale(); err != nil {
			return nil, err
		} else if !stale {
			return l, nil
		}
	}
}

// releaseIfStale releases a lock that has just been taken, unless its path is known to name its file. The
// last holder may have removed that after we opened it, and then others lock another.
func (l *Lock) releaseIfStale() (stale bool, err error) {
	l.info, err = l.held.Stat()
	if err == nil {
		var info vfs.Info
		if info, err = l.fsys.Lstat(l.path); err == nil && info.ID == l.info.ID {
			return false, nil
		}
	}
	return true, errors.Join(err, l.Release())
}

// Held reports whether anyone holds the exclusive lock. It makes no file, and
// never mistakes another call of Held for a holder.
func Held(path string) (bool, error) {
	if _, err := vfs.At(path).Lstat(path); err != nil { // most keys have no lock file, and this is quicker to say so
		return false, vfs.Ignore(err, fs.ErrNotExist)
	}
	l, err := TryExisting(path, Shared)
	if err == nil {
		return false, l.Release()
	}
	if errors.Is(err, ErrBusy) {
		return true, nil
	}
	return false, vfs.Ignore(err, fs.ErrNotExist)
}

// Covers reports whether path names the locked file. Where a file system folds
// case or Unicode forms, more than one path does.
func (l *Lock) Covers(path string) bool {
	if path == l.path {
		return true
	}
	info, err := l.fsys.Lstat(path)
	return err == nil && info.ID == l.info.ID
}

// ID identifies the locked file.
func (l *Lock) ID() vfs.ID { return l.info.ID }

// Move makes an exclusive lock that of another path, which must have no file. That is quicker than removing
// one file and making another. After an error the lock covers its old path as before.
func (l *Lock) Move(to string) error {
	if l.info.Size > 0 || os.PathSeparator == '\\' { // see [Lock.Remove]
		return &fs.PathError{Op: "move", Path: l.path, Err: errors.ErrUnsupported}
	}
	// Not every file system can refuse to rename over another's lock file.
	if err := l.fsys.Link(l.path, to); err != nil {
		return err
	}
	if err := vfs.Ignore(l.fsys.Remove(l.path), fs.ErrNotExist); err != nil {
		return errors.Join(err, l.fsys.Remove(to))
	}
	l.path = to
	return nil
}

// Release gives up the lock.
func (l *Lock) Release() error {
	defer l.leave()
	return l.held.Unlock()
}

// Remove removes the file of an exclusive lock, and gives up the lock. A file that
// is not empty stays, since it is someone's own and only has a lock file's name.
func (l *Lock) Remove() error {
	if l.info.Size > 0 {
		return l.Release()
	}
	if os.PathSeparator == '\\' {
		// Windows removes no file that is open. So it goes after the release,
		// or stays because someone has opened it meanwhile.
		defer os.Remove(l.path) //nolint:errcheck // see above; the seam would wait for that holder
		return l.Release()
	}
	return errors.Join(vfs.Ignore(l.fsys.Remove(l.path), fs.ErrNotExist), l.Release())
}
