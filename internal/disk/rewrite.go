package disk

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/lockfile"
)

// Redirty writes a file's content over itself. After a failed flush the system
// takes the content for written, and a second flush would succeed without
// writing anything.
func (d *Dir) Redirty(v Version) error {
	f, err := d.FS.OpenRW(d.Path(v))
	if err != nil {
		return err
	}
	info, err := f.Stat()
	if err == nil {
		_, err = vfs.Fill(context.Background(), f, io.NewSectionReader(f, 0, info.Size))
		err = errors.Join(err, unlessRefused(f.SetModTime(time.Unix(0, info.ModTime))))
	}
	return errors.Join(err, f.Close())
}

// Rewrite replaces a version's file with a new one that holds data. Readers never find the
// version missing. It fails with [lockfile.ErrBusy] while GC is removing the file.
//
// A write in place would change the modification time, so one that a power cut tore could
// pass for an edit.
func (d *Dir) Rewrite(v Version, data []byte) (err error) {
	old, err := d.FS.OpenRW(d.Path(v))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, old.Close()) }()
	if err := d.keepFromGC(v, old); err != nil {
		return err
	}
	if err := d.WithReserve(func() error { return d.replace(v, data) }); err != nil {
		return err
	}
	if err := old.Unlock(); err != nil {
		return err
	}
	if unread, err := old.TryLock(true); unread || err != nil {
		return err
	}
	// A stream still reads the old file, which is safe to write once it is durably gone.
	if err := d.FS.SyncDir(d.FolderPath(v.Folder())); err != nil {
		return err
	}
	return d.WithReserve(func() error {
		_, err := old.WriteAt(data, 0)
		return errors.Join(err, unlessRefused(old.SetModTime(time.Unix(0, v.Time))))
	})
}

// keepFromGC locks a version's open file until it is closed, so that a replacement cannot
// undo a removal by GC or a purge.
func (d *Dir) keepFromGC(v Version, f vfs.File) error {
	if locked, err := f.TryLock(false); err != nil {
		return err
	} else if !locked {
		return fmt.Errorf("%s is being removed: %w", d.Path(v), lockfile.ErrBusy)
	}
	_, err := d.FS.Lstat(d.Path(v))
	return err
}

func (d *Dir) replace(v Version, data []byte) error {
	draft := d.newDraft()
	defer draft.Discard()
	if err := draft.makeNamed(v.Folder(), data); err != nil {
		return err
	}
	return draft.moveTo(v, d.FS.Replace)
}

// Replaced reports whether a version's name is known to lead to another file than the open one.
func (d *Dir) Replaced(v Version, f vfs.File) bool {
	opened, err := f.Stat()
	named, nameErr := d.FS.Lstat(d.Path(v))
	return err == nil && nameErr == nil && opened.ID != named.ID
}

// ChecksumOf reads a version's file, if fromDevice not from the cache.
func (d *Dir) ChecksumOf(ctx context.Context, v Version, fromDevice bool) (sum Checksum, err error) {
	err = d.withFile(v, func(f vfs.File, info vfs.Info) (err error) {
		if fromDevice {
			f.DropCache()
		}
		sum, err = ReadChecksum(ctx, f, info.Size)
		return err
	})
	return sum, err
}
