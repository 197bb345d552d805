package vfs

import "golang.org/x/sys/unix"

func typeName(st *unix.Statfs_t) []byte { return st.Fstypename[:] }

const errNoAttr = unix.ENOATTR

func (f *osFile) mayHaveAttr() bool { return true }
