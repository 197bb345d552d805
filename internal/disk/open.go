package disk

import (
	"errors"

	"github.com/fsjournal/fsjournal/internal/shm"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// At returns the store at a clean, absolute path. It does no I/O.
func At(root string) *Dir {
	d := &Dir{bare: vfs.At(root), Root: root, Perm: vfs.Private}
	d.FS = guardedFS{d.bare, d}
	d.region = shm.New(d.pageFault)
	d.page = pageIn(d.region)
	return d
}

// Close leaves the writers and frees what the Dir holds open.
func (d *Dir) Close() error {
	d.mapped.Store(nil)
	return errors.Join(d.Leave(), d.closeVolume(), d.region.Close())
}
