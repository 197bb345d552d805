package collector

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/lockfile"
)

const holdFile = "gc.lock"

// Hold keeps GC in every process from removing anything, until it is released.
func Hold(ctx context.Context, d *disk.Dir) (release func() error, err error) {
	release, err = holdShared(ctx, d, holdFile)
	if errors.Is(err, fs.ErrNotExist) { // no writer has been here
		return func() error { return nil }, nil
	}
	return release, err
}

func holdShared(ctx context.Context, d *disk.Dir, name string) (release func() error, err error) {
	err = lockfile.Poll(ctx, func() error {
		lock, err := lockfile.TryExisting(d.Meta(name), lockfile.Shared)
		release = lock.Release
		return err
	})
	return release, err
}

// held fails with [lockfile.ErrBusy] while someone holds the lock of a file.
func (c *Collector) held(name string) (err error) {
	for range 4 { // another process's GC may be asking just now
		var lock *lockfile.Lock
		lock, err = lockfile.TryExisting(c.dir.Meta(name), lockfile.Exclusive)
		if err == nil {
			return lock.Release()
		}
		if !errors.Is(err, lockfile.ErrBusy) {
			return vfs.Ignore(err, fs.ErrNotExist)
		}
		vfs.Pause(250 * time.Microsecond)
	}
	return err
}

// AllowHolds makes the files that [Hold] and [HoldView] lock. The caller holds the gate.
func AllowHolds(d *disk.Dir) (err error) {
	for _, name := range []string{holdFile, viewFiles[0], viewFiles[1]} {
		err = errors.Join(err, d.WithReserve(func() error { return vfs.Touch(d.FS, d.Meta(name), d.Perm) }))
	}
	return err
}
