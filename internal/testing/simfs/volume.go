package simfs

import (
	"errors"
	"syscall"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// volume is a handle on the whole disk.
type volume struct {
	*file
	writeErrors int // the disk's writeback errors that this handle has reported, or that came before it
}

// OpenVolume implements [vfs.FS].
func (p *Process) OpenVolume(dir string) (vfs.Volume, error) {
	if p.disk.opts.NoSyncAll {
		return nil, errors.ErrUnsupported
	}
	var v vfs.Volume
	err := p.do(Open, dir, func() error {
		n, _, err := p.findKind(dir, vfs.Dir)
		if err == nil {
			v = &volume{p.newFile(n, dir, false), p.disk.writeErrors}
		}
		return err
	})
	return v, err
}

func (v *volume) Sync() error {
	disk := v.proc.disk
	return v.proc.flush(SyncAll, v.path, func(visit func(*node)) error {
		if err := v.usable(SyncAll); err != nil {
			return err
		}
		disk.root.walk(visit)
		if v.writeErrors == disk.writeErrors {
			return nil
		}
		v.writeErrors = disk.writeErrors
		return syscall.EIO
	})
}

// SyncAll flushes the whole disk, as another program might.
func (p *Process) SyncAll(dir string) error {
	if p.disk.opts.NoSyncAll {
		return errors.ErrUnsupported
	}
	return p.flush(SyncAll, dir, func(visit func(*node)) error {
		p.disk.root.walk(visit)
		return nil
	})
}

// LoseWrites fails the background writeback of all unflushed data, as if another program's fsync had
// already consumed the error. So only the handles that are already open report it, and the next handle
// on a file that one of those has kept in memory.
func (d *Disk) LoseWrites() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.recordAllMappedWrites()
	d.root.walk(d.failWriteback)
	for n := range d.nameless {
		d.failWriteback(n)
	}
}
