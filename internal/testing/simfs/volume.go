package simfs

import (
	"errors"
	"syscall"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// volume is a handle on the whole disk.
type volume struct {
	*file
	losses int // those of the disk that this handle has reported or came after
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
			v = &volume{p.newFile(n, dir, false), p.disk.losses}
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
		if v.losses == disk.losses {
			return nil
		}
		v.losses = disk.losses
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

// LoseWrites has the device refuse all unflushed data, in the background. Another
// program hears of that first, so only handles that are already open hear of it too,
// and the next one to be opened on a file that those have kept in memory.
func (d *Disk) LoseWrites() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.absorbMappings()
	d.root.walk(d.lose)
	for n := range d.nameless {
		d.lose(n)
	}
}

// lose drops a file's unflushed data, without the knowledge of those who wrote it.
func (d *Disk) lose(n *node) {
	if n.failFlush() {
		d.losses++
		n.losses++
		n.lossUnheard = n.handles > 0
	}
}
