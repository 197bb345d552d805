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

// Hold keeps GC in every process from removing anything that is current now or
// later, until it is released.
func Hold(ctx context.Context, d *disk.Dir) (release func() error, err error) {
	var lock *lockfile.Lock
	err = lockfile.Poll(ctx, func() (err error) {
		lock, err = lockfile.TryExisting(d.Meta(holdFile), lockfile.Shared)
		return err
	})
	if err != nil { // without the file, no writer has been here
		return func() error { return nil }, vfs.Ignore(err, fs.ErrNotExist)
	}
	return lock.Release, nil
}

const holdFile = "gc.lock"

// held fails with [lockfile.ErrBusy] while a [Hold] is in force.
func (c *Collector) held() (err error) {
	for range 4 { // another process's GC may be asking just now
		var lock *lockfile.Lock
		lock, err = lockfile.TryExisting(c.dir.Meta(holdFile), lockfile.Exclusive)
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

// AllowHolds makes the file that [Hold] locks. The caller holds the gate.
func AllowHolds(d *disk.Dir) error { return vfs.Touch(d.FS, d.Meta(holdFile), d.Perm) }
