//go:build linux || darwin || freebsd || openbsd

package vfs

import (
	"errors"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

func (osFS) Open(path string) (File, error) {
	return asFile(open(path, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK))
}

func (osFS) OpenRW(path string) (File, error) {
	return asFile(open(path, unix.O_RDWR|unix.O_NOFOLLOW))
}

func (osFS) Create(path string, p Perm) (File, error) {
	attempt := func() (File, error) { return create(path, unix.O_CREAT|unix.O_EXCL, p) }
	f, err := retryOpen(attempt)
	// On macOS, the loser of a race to make a file may be told that there is no such folder.
	for i := 0; i < 4 && runtime.GOOS == "darwin" && errors.Is(err, unix.ENOENT); i++ {
		f, err = retryOpen(attempt)
	}
	return f, err
}

func (osFS) Mkdir(path string, p Perm) error {
	if err := ignoringEINTR(func() error { return unix.Mkdir(path, uint32(p.Mode)) }); err != nil {
		return pathError("mkdir", path, err)
	}
	if !p.Chown && p.Mode&0o077 == 0 {
		return nil
	}
	return with(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, func(f *osFile) error {
		var st unix.Stat_t
		if err := unix.Fstat(f.fd, &st); err != nil {
			return pathError("stat", path, err)
		}
		return f.grant(p, uint32(p.Mode)|uint32(st.Mode)&unix.S_ISGID) //nolint:unconvert // narrower on macOS
	})
}

func (osFS) Link(from, to string) error {
	return linkError(to, ignoringEINTR(func() error { return unix.Link(from, to) }))
}

func (osFS) Rename(from, to string) error {
	err := ignoringEINTR(func() error { return renameNoReplace(from, to) })
	if errors.Is(err, unix.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return renameIfFree(from, to)
	}
	return pathError("rename to", to, err)
}

func (osFS) Remove(path string) error {
	return pathError("remove", path, ignoringEINTR(func() error { return unix.Unlink(path) }))
}

func (osFS) RemoveDir(path string) error {
	return pathError("remove", path, ignoringEINTR(func() error { return unix.Rmdir(path) }))
}

func (osFS) Stat(path string) (Info, error) {
	var st unix.Stat_t
	return infoOf(path, &st, ignoringEINTR(func() error { return unix.Stat(path, &st) }))
}

func (osFS) Lstat(path string) (Info, error) {
	var st unix.Stat_t
	return infoOf(path, &st, ignoringEINTR(func() error { return unix.Lstat(path, &st) }))
}

//nolint:unconvert // the field types differ between systems
func (l osLock) Stat() (Info, error) {
	fi, err := l.Flock.Stat()
	if err != nil {
		return Info{}, err
	}
	st := fi.Sys().(*syscall.Stat_t)
	return Info{Kind: Regular, ID: ID{uint64(st.Dev), uint64(st.Ino)}, Size: fi.Size(), ModTime: fi.ModTime().UnixNano()}, nil
}

func (osFS) SyncFile(path string) error {
	return with(path, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, (*osFile).Sync)
}

func (osFS) SyncDir(path string) error {
	return with(path, unix.O_RDONLY|unix.O_DIRECTORY, (*osFile).Sync)
}
