package vfs

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// These constants are missing from x/sys.
const (
	zfsMagic      = 0x2fc12fc1
	noCopyOnWrite = 0x00800000 // FS_NOCOW_FL
)

var networkProtocols = map[uint32]string{
	unix.NFS_SUPER_MAGIC: "NFS", unix.SMB_SUPER_MAGIC: "SMB", unix.SMB2_SUPER_MAGIC: "SMB", unix.CIFS_SUPER_MAGIC: "SMB",
}

// syncfsWorksOn lists the file systems on which syncfs waits for every write and
// reports every failure. On overlayfs it reports none, and FUSE ignores the call.
var syncfsWorksOn = []uint32{unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.TMPFS_MAGIC}

// syncfsReportsErrors is true from Linux 5.17.
var syncfsReportsErrors = sync.OnceValue(func() bool {
	var name unix.Utsname
	var major, minor int
	if unix.Uname(&name) != nil {
		return false
	}
	_, err := fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &major, &minor)
	return err == nil && (major > 5 || major == 5 && minor >= 17)
})

func fileSystemType(dir string) (uint32, error) {
	var st unix.Statfs_t
	err := ignoringEINTR(func() error { return unix.Statfs(dir, &st) })
	return uint32(st.Type), pathError("describe the file system of", dir, err)
}

func (osFS) Describe(dir string) (System, error) {
	kind, err := fileSystemType(dir)
	return System{Network: networkProtocols[kind], Layered: kind == unix.OVERLAYFS_SUPER_MAGIC, SlowNameless: kind == zfsMagic}, err
}

func (osFS) DisableCopyOnWrite(dir string) {
	if kind, err := fileSystemType(dir); err != nil || kind != unix.BTRFS_SUPER_MAGIC {
		return
	}
	// If this fails, a full disk gives an error sooner than it otherwise would.
	_ = with(dir, unix.O_RDONLY|unix.O_DIRECTORY, func(f *osFile) error {
		flags, err := unix.IoctlGetUint32(f.fd, unix.FS_IOC_GETFLAGS)
		if err != nil || flags&noCopyOnWrite != 0 {
			return err
		}
		return unix.IoctlSetPointerInt(f.fd, unix.FS_IOC_SETFLAGS, int(flags|noCopyOnWrite))
	})
}

func (osFS) OpenVolume(dir string) (Volume, error) {
	kind, err := fileSystemType(dir)
	if err != nil {
		return nil, err
	}
	if !syncfsReportsErrors() || !slices.Contains(syncfsWorksOn, kind) {
		return nil, errors.ErrUnsupported
	}
	f, err := open(dir, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	return osVolume{f}, nil
}

type osVolume struct{ dir *osFile }

func (v osVolume) Close() error { return v.dir.Close() }

func (v osVolume) Sync() error {
	if err := v.dir.do("flush", func() error { return unix.Syncfs(v.dir.fd) }); err != nil {
		return err
	}
	// Without a journal, ext4 writes metadata after it has emptied the disk's cache.
	return v.dir.Sync()
}

func spaceOf(st *unix.Statfs_t) Space {
	unit := uint64(st.Frsize)
	return Space{int64(st.Blocks * unit), int64(st.Bavail * unit), int64(st.Files), int64(st.Ffree)}
}
