package disk

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/fsjournal/fsjournal/internal/vfs"

	"github.com/fsjournal/fsjournal/lockfile"
)

const gateFile = "gate.lock"

// WithGate calls work under the lock that writers take, one at a time, to open
// the store, to close it and to change its settings.
func (d *Dir) WithGate(ctx context.Context, work func() error) error {
	if err := d.CheckIdentity(); err != nil {
		return err
	}
	gate, err := lockfile.Acquire(ctx, d.Meta(gateFile), lockfile.Exclusive)
	if err != nil {
		return err
	}
	return errors.Join(work(), gate.Release())
}

// CheckLocks refuses a file system on which locks do not work. Writers there would
// overwrite each other's records.
func (d *Dir) CheckLocks() error {
	path := d.Meta(gateFile)
	// If another process holds the gate, that is proof enough.
	lock, err := lockfile.Try(path, lockfile.Exclusive)
	excludes := errors.Is(err, lockfile.ErrBusy)
	if err == nil {
		excludes, err = lockfile.Held(path)
		err = errors.Join(err, lock.Release())
	}
	switch {
	case excludes:
		return vfs.Ignore(err, lockfile.ErrBusy)
	case err == nil:
		return fmt.Errorf("%s is on a file system whose locks exclude nobody; keep the store on a local disk", d.Root)
	case errors.Is(err, syscall.EBADF) || errors.Is(err, syscall.ENOLCK) || errors.Is(err, errors.ErrUnsupported):
		return fmt.Errorf("%s is on a file system without the file locks that a store needs; keep it on a local disk: %w", d.Root, err)
	}
	return err
}
