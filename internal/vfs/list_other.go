//go:build !linux

package vfs

import (
	"errors"
	"os"
)

func (osFS) List(dir string, each func(string, Kind)) error {
	f, err := withDescriptor(func() (*os.File, error) { return os.Open(dir) })
	if err != nil {
		return err
	}
	entries, err := f.ReadDir(-1)
	for _, e := range entries {
		each(e.Name(), kindOf(e.Type()))
	}
	return errors.Join(err, f.Close())
}
