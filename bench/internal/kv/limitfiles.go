package kv

import (
	"errors"
	"io"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/fsjournal/fsjournal/bench/internal/harness"
)

// versionSuffix makes names as long as fsjournal's, so that folders grow alike.
const versionSuffix = ".20000101T000000_000000000Z.bin"

// bareFiles makes a whole file for each new key with the fewest system calls.
// Unless flushEach is set, nothing is durable until Close.
type bareFiles struct {
	folder    *os.File
	flushEach bool
	valueSize int
}

func openCreate(dir string, o Options) (Store, error) {
	folder, err := os.Open(dir)
	return bareFiles{folder, false, o.ValueSize}, err
}

func openFlushEach(dir string, o Options) (Store, error) {
	folder, err := os.Open(dir)
	return bareFiles{folder, true, o.ValueSize}, err
}

func (s bareFiles) Put(key string, value []byte) (err error) {
	folder := int(s.folder.Fd())
	fd, err := unix.Openat(folder, ".", unix.O_TMPFILE|unix.O_WRONLY|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, unix.Close(fd)) }()
	if n, err := unix.Write(fd, value); n != len(value) {
		return errors.Join(io.ErrShortWrite, err)
	}
	if s.flushEach {
		if err := unix.Fsync(fd); err != nil {
			return err
		}
	}
	err = unix.Linkat(fd, "", folder, key+versionSuffix, unix.AT_EMPTY_PATH)
	if errors.Is(err, unix.ENOENT) { // older kernels keep that way for root
		err = unix.Linkat(unix.AT_FDCWD, "/proc/self/fd/"+strconv.Itoa(fd), folder, key+versionSuffix, unix.AT_SYMLINK_FOLLOW)
	}
	if err == nil && s.flushEach {
		return s.folder.Sync()
	}
	return err
}

// BarePath returns the path of the file that [LimitCreate] makes for a key.
func BarePath(dir, key string) string { return dir + "/" + key + versionSuffix }

func (s bareFiles) Get(key string) ([]byte, error) {
	return ReadLocked(BarePath(s.folder.Name(), key), s.valueSize)
}

func (s bareFiles) Close() error {
	return errors.Join(harness.SyncFileSystem(s.folder.Name()), s.folder.Close())
}

// ReadLocked is the least that a read without a cache can cost: open, flock,
// one read of a known size, and close.
func ReadLocked(path string, size int) ([]byte, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	locked := unix.Flock(fd, unix.LOCK_SH)
	value := make([]byte, size)
	n, err := unix.Read(fd, value)
	return value[:max(n, 0)], errors.Join(locked, err, unix.Close(fd))
}
