//go:build linux || darwin || freebsd

package vfs

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"
)

const attrName = "user.fsjournal"

func (f *osFile) Attr() ([]byte, error) {
	if !f.mayHaveAttr() {
		return nil, errors.ErrUnsupported
	}
	var value [MaxAttr]byte
	var n int
	err := ignoringEINTR(func() (err error) {
		n, err = unix.Fgetxattr(f.fd, attrName, value[:])
		return err
	})
	switch {
	case err == nil:
		return append([]byte(nil), value[:n]...), nil
	case errors.Is(err, errNoAttr), errors.Is(err, unix.ERANGE): // one that is too long is not ours
		return nil, nil
	case errors.Is(err, fs.ErrPermission): // a security module allows the content but not the attributes
		return nil, errors.ErrUnsupported
	}
	return nil, pathError("read the checksum of", f.path, err)
}

func (f *osFile) SetAttr(value []byte) error {
	if !f.mayHaveAttr() {
		return errors.ErrUnsupported
	}
	return f.do("record the checksum of", func() error { return unix.Fsetxattr(f.fd, attrName, value, 0) })
}
