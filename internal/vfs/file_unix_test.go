//go:build linux || darwin || freebsd || openbsd

package vfs

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestEveryRefusalOfALinkLeadsToTheFallback(t *testing.T) {
	for _, errno := range []unix.Errno{unix.EACCES, unix.EPERM, unix.EXDEV, unix.EMLINK, unix.ENOSYS, unix.EOPNOTSUPP} {
		require.ErrorIs(t, linkError("name", errno), errors.ErrUnsupported, errno)
	}
	for _, errno := range []unix.Errno{unix.EIO, unix.ENOSPC, unix.EEXIST} {
		require.ErrorIs(t, linkError("name", errno), errno)
	}
}
