//go:build !linux

package vfs

import (
	"errors"
	"os"
)

func (osFS) List(dir string, each func(string, Kind)) error {
	f, err := patiently(func() (*os.File, error) { return os.Open(dir) })
	if err != nil {
		return err
	}
	entries, err := f.ReadDir(-1)
	for _, e := range entries {
		switch {
		case e.Type().IsRegular():
			each(e.Name(), Regular)
		case e.IsDir():
			each(e.Name(), Dir)
		default:
			each(e.Name(), Other)
		}
	}
	return errors.Join(err, f.Close())
}
