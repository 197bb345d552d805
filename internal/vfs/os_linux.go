package vfs

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Pause sleeps. Unlike [time.Sleep], it can do so for less than a millisecond
// in an idle process.
func Pause(d time.Duration) {
	ts := unix.NsecToTimespec(int64(d))
	_ = unix.Nanosleep(&ts, nil) // waking early is harmless
}

func renameNoReplace(from, to string) error {
	return unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_NOREPLACE)
}

var haveProc = sync.OnceValue(func() bool { return unix.Access("/proc/self/fd", unix.X_OK) == nil })

func (f *osFile) procPath() string { return "/proc/self/fd/" + strconv.Itoa(f.fd) }

func (osFS) CreateNameless(dir string, p Perm) (File, error) {
	if !haveProc() {
		return nil, errors.ErrUnsupported
	}
	f, err := create(dir, unix.O_TMPFILE, p)
	if errors.Is(err, unix.EISDIR) { // a kernel from before O_TMPFILE
		return nil, errors.ErrUnsupported
	}
	if errors.Is(err, unix.EPERM) { // what ext4 says if the folder is removed during the call
		return nil, fmt.Errorf("%w, or the folder was just removed: %w", err, fs.ErrNotExist)
	}
	return f, err
}

// linkThroughProc is set once the quicker link by descriptor has proved to need
// a privilege, as it does before Linux 6.10.
var linkThroughProc atomic.Bool

func (f *osFile) Link(path string) error {
	return linkError(path, ignoringEINTR(func() error {
		if !linkThroughProc.Load() {
			if err := unix.Linkat(f.fd, "", unix.AT_FDCWD, path, unix.AT_EMPTY_PATH); !errors.Is(err, unix.ENOENT) {
				return err
			}
		}
		err := unix.Linkat(unix.AT_FDCWD, f.procPath(), unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW)
		if err == nil {
			linkThroughProc.Store(true)
		}
		return err
	}))
}

func (f *osFile) SetModTime(t time.Time) error {
	ts, err := unix.TimeToTimespec(t)
	if err != nil {
		return pathError("set time of", f.path, err)
	}
	times := [2]unix.Timespec{{Nsec: unix.UTIME_OMIT}, ts}
	// This is futimens, which x/sys offers only in microseconds and through /proc.
	if _, _, errno := unix.Syscall6(unix.SYS_UTIMENSAT, uintptr(f.fd), 0, uintptr(unsafe.Pointer(&times)), 0, 0, 0); errno != 0 {
		return pathError("set time of", f.path, errno)
	}
	return nil
}

// Allocate puts the space past the end of the file, where no copy reaches.
func (f *osFile) Allocate(size int64) error {
	err := f.do("allocate", func() error { return unix.Fallocate(f.fd, unix.FALLOC_FL_KEEP_SIZE, 0, size) })
	var info Info
	if err == nil {
		info, err = f.Stat()
	}
	if errors.Is(err, errors.ErrUnsupported) || err == nil && info.Allocated < size { // ZFS only pretends
		return f.fillWithNoise(size)
	}
	return err
}

func (f *osFile) Sync() error     { return f.do("flush", func() error { return unix.Fsync(f.fd) }) }
func (f *osFile) SyncData() error { return f.do("flush", func() error { return unix.Fdatasync(f.fd) }) }

// StartSync must not pass a flag that waits, since that would consume the report of a failure.
func (f *osFile) StartSync(off, size int64) {
	_ = unix.SyncFileRange(f.fd, off, size, unix.SYNC_FILE_RANGE_WRITE)
}

func (f *osFile) DropCache() { _ = unix.Fadvise(f.fd, 0, 0, unix.FADV_DONTNEED) }

// IsBeingWritten reports whether any process has a file open for writing. The kernel then refuses a
// read lease. It tells only the file's owner and root, and the answer is otherwise false.
func IsBeingWritten(file File) bool {
	f, ok := file.(*osFile)
	if !ok {
		return false
	}
	_, err := unix.FcntlInt(uintptr(f.fd), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(uintptr(f.fd), unix.F_SETLEASE, unix.F_UNLCK) // the lease also ends with the descriptor
	}
	return errors.Is(err, unix.EAGAIN)
}

const errNoAttr = unix.ENODATA

func (f *osFile) mayHaveAttr() bool { return true }
