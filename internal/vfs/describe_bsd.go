//go:build darwin || freebsd || openbsd

package vfs

import "golang.org/x/sys/unix"

var networkProtocols = map[string]string{"nfs": "NFS", "smbfs": "SMB", "afpfs": "AFP", "webdav": "WebDAV"}

func (osFS) Describe(dir string) (System, error) {
	var st unix.Statfs_t
	err := ignoringEINTR(func() error { return unix.Statfs(dir, &st) })
	return System{Network: networkProtocols[unix.ByteSliceToString(typeName(&st))]}, pathError("describe the file system of", dir, err)
}
