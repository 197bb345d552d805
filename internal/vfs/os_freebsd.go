package vfs

import "golang.org/x/sys/unix"

func typeName(st *unix.Statfs_t) []byte { return st.Fstypename[:] }

const errNoAttr = unix.ENOATTR

func (f *osFile) mayHaveAttr() bool { return true }

func spaceOf(st *unix.Statfs_t) Space {
	unit := int64(st.Bsize)
	return Space{int64(st.Blocks) * unit, max(0, st.Bavail) * unit, int64(st.Files), max(0, st.Ffree)}
}
