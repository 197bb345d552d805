//go:build unix

package vfs

import "golang.org/x/sys/unix"

func (osFS) Space(dir string) (Space, error) {
	var st unix.Statfs_t
	err := ignoringEINTR(func() error { return unix.Statfs(dir, &st) })
	return spaceOf(&st), pathError("measure the file system of", dir, err)
}
