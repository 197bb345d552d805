//go:build freebsd || openbsd

package vfs

import (
	"errors"

	"golang.org/x/sys/unix"
)

func renameNoReplace(string, string) error { return errors.ErrUnsupported }

func (f *osFile) Sync() error { return f.do("flush", func() error { return unix.Fsync(f.fd) }) }
