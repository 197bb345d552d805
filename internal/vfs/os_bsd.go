//go:build darwin || freebsd || openbsd

package vfs

import (
	"time"

	"golang.org/x/sys/unix"
)

var networkProtocols = map[string]string{"nfs": "NFS", "smbfs": "SMB", "afpfs": "AFP", "webdav": "WebDAV"}

func (osFS) Describe(dir string) (System, error) {
	var st unix.Statfs_t
	err := ignoringEINTR(func() error { return unix.Statfs(dir, &st) })
	return System{Network: networkProtocols[unix.ByteSliceToString(typeName(&st))]}, pathError("describe the file system of", dir, err)
}

// SetModTime goes by the path, because x/sys sets a descriptor's times only in microseconds.
func (f *osFile) SetModTime(t time.Time) error { return osFS{}.SetModTime(f.path, t) }
