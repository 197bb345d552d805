package vfs

import (
	"errors"
	"path/filepath"
	"unsafe"

	"golang.org/x/sys/unix"
)

func typeName(st *unix.Statfs_t) []byte { return st.Fstypename[:] }

func renameNoReplace(from, to string) error { return unix.RenamexNp(from, to, unix.RENAME_EXCL) }

// Sync also empties the disk's cache, which a plain fsync does not.
func (f *osFile) Sync() error {
	return f.do("flush", func() error {
		_, err := unix.FcntlInt(uintptr(f.fd), unix.F_FULLFSYNC, 0)
		if errors.Is(err, unix.ENOTSUP) {
			return unix.Fsync(f.fd)
		}
		return err
	})
}

func (osFS) Spelling(path string) (name string, err error) {
	err = with(path, unix.O_EVTONLY|unix.O_SYMLINK, func(f *osFile) error {
		var buf [unix.PathMax]byte
		//nolint:staticcheck // x/sys has no wrapper for an fcntl that fills a buffer
		if _, _, errno := unix.Syscall(unix.SYS_FCNTL, uintptr(f.fd), unix.F_GETPATH, uintptr(unsafe.Pointer(&buf))); errno != 0 {
			return pathError("name", path, errno)
		}
		name = filepath.Base(unix.ByteSliceToString(buf[:]))
		return nil
	})
	return name, err
}

const errNoAttr = unix.ENOATTR

// mayHaveAttr leaves out the file systems on which macOS would keep the attribute
// in a second file, whose name starts with "._".
func (f *osFile) mayHaveAttr() bool {
	var st unix.Statfs_t
	if unix.Fstatfs(f.fd, &st) != nil {
		return false
	}
	name := unix.ByteSliceToString(typeName(&st))
	return name == "apfs" || name == "hfs"
}

func spaceOf(st *unix.Statfs_t) Space {
	unit := int64(st.Bsize)
	return Space{int64(st.Blocks) * unit, int64(st.Bavail) * unit, int64(st.Files), int64(st.Ffree)}
}
