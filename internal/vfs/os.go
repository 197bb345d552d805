package vfs

import (
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/gofrs/flock"
)

// OS is the real file system.
var OS FS = osFS{}

type osFS struct{}

func (osFS) Replace(from, to string) error {
	return retryCall(func() error { return os.Rename(from, to) })
}

func (osFS) SetModTime(path string, t time.Time) error { return os.Chtimes(path, time.Time{}, t) }

func (osFS) NewLock(path string) Lock {
	return osLock{flock.New(path, flock.SetFlag(lockFlags))}
}

type osLock struct{ *flock.Flock }

func (l osLock) TryLock() (bool, error)  { return retryOpen(l.Flock.TryLock) }
func (l osLock) TryRLock() (bool, error) { return retryOpen(l.Flock.TryRLock) }

// renameIfFree is Rename for file systems that cannot refuse a taken name
// themselves. Our own processes exclude each other around it.
func renameIfFree(from, to string) error {
	if _, err := os.Lstat(to); err == nil {
		return pathError("rename", to, fs.ErrExist)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Rename(from, to)
}

func pathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}
