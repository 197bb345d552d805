package vfs

import "golang.org/x/sys/unix"

func typeName(st *unix.Statfs_t) []byte { return st.F_fstypename[:] }
