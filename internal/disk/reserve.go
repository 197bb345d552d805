package disk

import (
	"errors"
	"io/fs"
	"strconv"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// The reserve is blocks and inodes that are given up, a file at a time, when a
// full disk would otherwise stop a delete or a write that is already committed.
const (
	reserveFolder = "reserve"
	reserveFiles  = 8
	reserveSize   = 32 << 10
)

func (d *Dir) reservePath(i int) string { return vfs.Join(d.Meta(reserveFolder), strconv.Itoa(i)) }

// FillReserve makes what the reserve lacks, as far as there is room.
func (d *Dir) FillReserve() error {
	if _, err := d.FS.Lstat(d.reservePath(reserveFiles - 1)); err == nil {
		return nil // the last to be made and the first to go
	}
	err := vfs.Ignore(d.FS.Mkdir(d.Meta(reserveFolder), d.Perm), fs.ErrExist)
	for i := 0; i < reserveFiles && err == nil; i++ {
		var f vfs.File
		if f, err = d.FS.Create(d.reservePath(i), d.Perm); err != nil {
			err = vfs.Ignore(err, fs.ErrExist)
			continue
		}
		_, err = f.WriteAt(make([]byte, reserveSize), 0)
		if err = errors.Join(err, f.Close()); err != nil {
			err = errors.Join(err, d.FS.Remove(d.reservePath(i)))
		}
	}
	if vfs.IsFull(err) {
		return nil
	}
	return err
}

// SpendReserve frees a part of the reserve, and reports whether any was left.
func (d *Dir) SpendReserve() bool {
	for i := reserveFiles - 1; i >= 0; i-- {
		if d.FS.Remove(d.reservePath(i)) == nil {
			return true
		}
	}
	return false
}

// WithReserve calls try again for as long as it finds the disk full and some
// reserve is left.
func (d *Dir) WithReserve(try func() error) error {
	for {
		if err := try(); err == nil || !vfs.IsFull(err) || !d.SpendReserve() {
			return err
		}
	}
}
