//go:build linux || darwin || freebsd || openbsd

package vfs

import (
	"errors"
	"io"
	"io/fs"

	"golang.org/x/sys/unix"
)

// The standard library spends seven system calls on an open and a close, and
// the store opens a file for every uncached read. So this file uses bare
// descriptors.

func ignoringEINTR(call func() error) error {
	for {
		if err := call(); err != unix.EINTR { //nolint:errorlint // a bare errno
			return err
		}
	}
}

type osFile struct {
	fd     int
	path   string
	locked bool // exclusively
}

func open(path string, flags int) (*osFile, error) {
	return retryOpen(func() (*osFile, error) { return openOnce(path, flags, 0) })
}

func openOnce(path string, flags int, mode fs.FileMode) (*osFile, error) {
	var fd int
	err := ignoringEINTR(func() (err error) {
		fd, err = unix.Open(path, flags|unix.O_CLOEXEC, uint32(mode))
		return err
	})
	if err != nil {
		return nil, pathError("open", path, err)
	}
	return &osFile{fd: fd, path: path}, nil
}

// with calls use on the opened path, and closes it.
func with(path string, flags int, use func(*osFile) error) error {
	f, err := open(path, flags)
	if err != nil {
		return err
	}
	return errors.Join(use(f), f.Close())
}

func asFile(f *osFile, err error) (File, error) {
	if err != nil {
		return nil, err
	}
	return f, nil
}

func create(path string, flags int, p Perm) (File, error) {
	f, err := openOnce(path, unix.O_RDWR|flags, p.FileMode())
	if err != nil {
		return nil, err
	}
	if err := f.grant(p, uint32(p.FileMode())); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// grant applies p to a new file or folder. File systems without owners or
// modes refuse, and need neither.
func (f *osFile) grant(p Perm, mode uint32) (err error) {
	if p.Chown {
		err = unix.Fchown(f.fd, p.UID, p.GID)
	}
	if err == nil && mode&0o077 != 0 {
		err = unix.Fchmod(f.fd, mode)
	}
	if errors.Is(err, unix.EPERM) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return pathError("set permissions of", f.path, err)
}

// linkError takes every refusal for a lack of hard links, since SELinux and Android
// forbid them with EACCES. If the folder itself is closed, the other way says so.
func linkError(path string, err error) error {
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.EXDEV) || errors.Is(err, unix.EMLINK) {
		err = errors.ErrUnsupported
	}
	return pathError("link", path, err)
}

// infoOf converts the outcome of a stat call.
//
//nolint:unconvert // the field types differ between systems
func infoOf(path string, st *unix.Stat_t, err error) (Info, error) {
	if err != nil {
		return Info{}, pathError("stat", path, err)
	}
	info := Info{
		Mode: fs.FileMode(st.Mode).Perm(), UID: int(st.Uid), GID: int(st.Gid),
		ID:   ID{uint64(st.Dev), uint64(st.Ino)},
		Size: st.Size, Allocated: int64(st.Blocks) * 512, ModTime: st.Mtim.Nano(), ChangeTime: st.Ctim.Nano(),
	}
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		info.Kind = Regular
	case unix.S_IFDIR:
		info.Kind = Dir
	}
	return info, nil
}

func (f *osFile) do(op string, call func() error) error {
	return pathError(op, f.path, ignoringEINTR(call))
}

func (f *osFile) ReadAt(p []byte, off int64) (int, error) {
	return f.transfer("read", unix.Pread, io.EOF, p, off)
}

func (f *osFile) WriteAt(p []byte, off int64) (int, error) {
	return f.transfer("write", unix.Pwrite, io.ErrShortWrite, p, off)
}

func (f *osFile) transfer(op string, call func(int, []byte, int64) (int, error), short error, p []byte, off int64) (int, error) {
	done := 0
	for done < len(p) {
		n, err := call(f.fd, p[done:min(len(p), done+1<<30)], off+int64(done))
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return done, pathError(op, f.path, err)
		case n == 0:
			return done, short
		default:
			done += n
		}
	}
	return done, nil
}

func (f *osFile) Stat() (Info, error) {
	var st unix.Stat_t
	return infoOf(f.path, &st, ignoringEINTR(func() error { return unix.Fstat(f.fd, &st) }))
}

func (f *osFile) Truncate(size int64) error {
	return f.do("truncate", func() error { return unix.Ftruncate(f.fd, size) })
}

func (f *osFile) TryLock(exclusive bool) (bool, error) {
	how := unix.LOCK_SH
	if exclusive {
		how = unix.LOCK_EX
	}
	err := ignoringEINTR(func() error { return unix.Flock(f.fd, how|unix.LOCK_NB) })
	if errors.Is(err, unix.EWOULDBLOCK) {
		return false, nil
	}
	f.locked = err == nil && exclusive
	return err == nil, pathError("lock", f.path, err)
}

func (f *osFile) Lock() error {
	err := f.do("lock", func() error { return unix.Flock(f.fd, unix.LOCK_EX) })
	f.locked = err == nil
	return err
}

func (f *osFile) Unlock() error {
	f.locked = false
	return f.do("unlock", func() error { return unix.Flock(f.fd, unix.LOCK_UN) })
}

func (f *osFile) Map(size int, writable bool) ([]byte, func() error, error) {
	prot := unix.PROT_READ
	if writable {
		prot |= unix.PROT_WRITE
	}
	data, err := unix.Mmap(f.fd, 0, size, prot, unix.MAP_SHARED)
	if err != nil {
		return nil, nil, pathError("map", f.path, err)
	}
	return data, func() error { return unix.Munmap(data) }, nil
}

func (f *osFile) Close() (err error) {
	if f.locked {
		// A child between fork and exec shares the descriptor, and would keep the
		// lock meanwhile. A shared one would only put off GC.
		err = f.Unlock()
	}
	fd := f.fd
	f.fd = -1
	return errors.Join(err, pathError("close", f.path, unix.Close(fd)))
}
