//go:build linux || darwin || freebsd || openbsd

package vfs

import (
	"errors"

	"golang.org/x/sys/unix"
)

// lockFlags leaves out O_CREAT: a new lock file needs the store's permissions.
const lockFlags = unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK

// IsFull reports whether err means that the disk or a quota is full.
func IsFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }

// isTransient lets many goroutines that each need a descriptor briefly share a low limit.
func isTransient(err error) bool { return errors.Is(err, unix.EMFILE) }

func descriptorLimit() uint64 {
	limit := unix.Rlimit{Cur: 256}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // the smallest common default stands in
	return uint64(limit.Cur)                       //nolint:unconvert // it is signed on FreeBSD
}
