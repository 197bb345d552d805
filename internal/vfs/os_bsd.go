//go:build freebsd || openbsd

package vfs

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

func renameNoReplace(string, string) error { return errors.ErrUnsupported }

func (f *osFile) Sync() error { return f.do("flush", func() error { return unix.Fsync(f.fd) }) }

// SetModTime goes by the path, because x/sys sets a descriptor's times only in microseconds.
func (f *osFile) SetModTime(t time.Time) error {
	return f.do("set time of", func() error {
		ts, err := unix.TimeToTimespec(t)
		if err != nil {
			return err
		}
		return unix.UtimesNanoAt(unix.AT_FDCWD, f.path, []unix.Timespec{ts, ts}, unix.AT_SYMLINK_NOFOLLOW)
	})
}
