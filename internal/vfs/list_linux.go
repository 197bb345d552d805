package vfs

import (
	"encoding/binary"
	"io/fs"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

var listBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

func (osFS) List(dir string, each func(string, Kind)) error {
	return with(dir, unix.O_RDONLY|unix.O_DIRECTORY, func(f *osFile) error { return f.list(each) })
}

func (f *osFile) list(each func(string, Kind)) error {
	buf := listBuffers.Get().(*[32 << 10]byte)
	defer listBuffers.Put(buf)
	for {
		var n int
		err := f.do("list", func() (err error) {
			n, err = unix.Getdents(f.fd, buf[:])
			return err
		})
		if err != nil || n == 0 {
			return err
		}
		// One string serves every name in the buffer. In a linux_dirent64
		// the length is at 16, the type at 18 and the name at 19.
		text := string(buf[:n])
		for at := 0; at < n; at += int(binary.NativeEndian.Uint16(buf[at+16:])) {
			name := text[at+19:]
			name = name[:strings.IndexByte(name, 0)]
			if name == "." || name == ".." {
				continue
			}
			kind, err := f.kindOfEntry(name, buf[at+18])
			if err != nil {
				return err
			}
			each(name, kind)
		}
	}
}

func (f *osFile) kindOfEntry(name string, direntType byte) (Kind, error) {
	switch direntType {
	case unix.DT_REG:
		return Regular, nil
	case unix.DT_DIR:
		return Dir, nil
	case unix.DT_UNKNOWN:
		info, err := f.lstatAt(name)
		return info.Kind, Ignore(err, fs.ErrNotExist)
	}
	return Other, nil
}

// lstatAt describes a name in an open folder.
func (f *osFile) lstatAt(name string) (Info, error) {
	var st unix.Stat_t
	return infoOf(Join(f.path, name), &st, ignoringEINTR(func() error { return unix.Fstatat(f.fd, name, &st, unix.AT_SYMLINK_NOFOLLOW) }))
}
