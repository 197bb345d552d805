package vfs

import "golang.org/x/sys/unix"

func typeName(st *unix.Statfs_t) []byte { return st.F_fstypename[:] }

func spaceOf(st *unix.Statfs_t) Space {
	unit := int64(st.F_bsize)
	return Space{int64(st.F_blocks) * unit, max(0, st.F_bavail) * unit, int64(st.F_files), max(0, st.F_favail)}
}
