//go:build !linux

package vfs

import (
	"errors"
	"os"
	"time"
)

// This file stands in for the calls that only Linux has.

// Pause sleeps.
func Pause(d time.Duration) { time.Sleep(d) }

// IsBeingWritten cannot tell here.
func IsBeingWritten(File) bool { return false }

func (osFS) CreateNameless(string, Perm) (File, error) { return nil, errors.ErrUnsupported }
func (osFS) OpenVolume(string) (Volume, error)         { return nil, errors.ErrUnsupported }
func (osFS) Track(string) (Tracker, error)             { return nil, errors.ErrUnsupported }
func (osFS) BootID() string                            { return "" }
func (osFS) DisableCopyOnWrite(string)                 {}
func (f *osFile) Link(string) error                    { return errors.ErrUnsupported }
func (f *osFile) Allocate(size int64) error            { return f.fillWithNoise(size) }
func (f *osFile) StartSync(int64, int64)               {}
func (f *osFile) DropCache()                           {}
func (f *osFile) SyncData() error                      { return f.Sync() }

func (osFS) List(dir string, each func(string, Kind)) error {
	f, err := retryOpen(func() (*os.File, error) { return os.Open(dir) })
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
