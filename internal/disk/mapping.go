package disk

import (
	"errors"
	"io"
	"io/fs"

	"github.com/fsjournal/fsjournal/internal/shm"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// MakePage gives the page's file blocks of its own, since a store into a hole would
// fault on a full disk. No other writer may be live.
func (d *Dir) MakePage() error {
	if err := vfs.Touch(d.FS, d.Meta(pageFile), d.Perm); err != nil {
		return err
	}
	f, err := d.FS.OpenRW(d.Meta(pageFile))
	if err != nil {
		return err
	}
	content := make([]byte, shm.Size) // kept, for readers that are still following
	_, err = f.ReadAt(content, 0)
	if errors.Is(err, io.EOF) {
		clear(content) // no reader has mapped a short page, and one that does now must see no session in it
		err = nil
	}
	if err == nil {
		_, err = f.WriteAt(content, 0)
	}
	return errors.Join(err, f.Close())
}

// MapPage maps the shared page. One not yet written out is [fs.ErrNotExist].
func (d *Dir) MapPage(writable bool) error {
	open := d.FS.Open
	if writable {
		open = d.FS.OpenRW
	}
	f, err := open(d.Meta(pageFile))
	if err != nil {
		return err
	}
	info, err := f.Stat()
	if err == nil && info.Size < shm.Size {
		err = &fs.PathError{Op: "map", Path: d.Meta(pageFile), Err: fs.ErrNotExist}
	}
	if err != nil {
		return errors.Join(err, f.Close())
	}
	if err := d.region.Attach(f, writable); err != nil {
		return err
	}
	d.mapped.Store(&info)
	return nil
}

// RemapPage maps the page again, for reading, if its file has been written since it
// was mapped. On a layered file system that has moved it.
func (d *Dir) RemapPage() error {
	mapped := d.mapped.Load()
	info, err := d.FS.Lstat(d.Meta(pageFile))
	if err != nil || info.ChangeTime == mapped.ChangeTime && info.ID == mapped.ID {
		return err
	}
	return d.MapPage(false)
}

// pageFault clears a fault that a full disk has caused, or else fails the Dir.
func (d *Dir) pageFault() (cleared bool) {
	path := d.Meta(pageFile)
	if info, err := d.FS.Lstat(path); err != nil || info.Size < shm.Size {
		_ = d.Fail(path + " was overwritten") // callers get the error from Err
		return false
	}
	if d.SpendReserve(true) {
		vfs.Pause(spaceDelay)
		return true
	}
	_ = d.Fail(path + " could not be used: the disk is full or failing, or the file was overwritten")
	return false
}

// SettingsChanges counts the times that any process has changed the settings.
func (d *Dir) SettingsChanges() uint64 { return d.page.Settings.Load() }

// NoteSettingsChange tells every process to read the settings again.
func (d *Dir) NoteSettingsChange() { d.page.Settings.Add(1) }

// LeaseChanges returns a number that rises whenever a lease is taken or removed.
func (d *Dir) LeaseChanges() uint64 { return d.page.Leases.Load() }

// NoteLeaseChange tells every process to list the leases again.
func (d *Dir) NoteLeaseChange() { d.page.Leases.Add(1) }

// LongerExpiries changes before any process lengthens a class's expiry.
func (d *Dir) LongerExpiries() uint64 { return d.page.LongerExpiries.Load() }

// NoteLongerExpiry changes [Dir.LongerExpiries].
func (d *Dir) NoteLongerExpiry() { d.page.LongerExpiries.Add(1) }

// GCHorizon returns a time from which GC has removed no version that was current.
func (d *Dir) GCHorizon() int64 { return d.page.GCHorizon.Load() }
