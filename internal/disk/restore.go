package disk

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// MarkCopy gives a new copy of a version's file the modification time and the
// checksum of its source, as far as the file system allows. Without them the copy
// is unverified, and counts as a person's.
func MarkCopy(f vfs.File, v Version, modTime int64, sum Checksum) {
	_ = f.SetModTime(time.Unix(0, modTime))
	if info, err := f.Stat(); err == nil {
		source := attribute{hasOriginal: modTime == v.Time, original: sum}
		_ = f.SetAttr(source.successor(info, sum).encode())
	}
}

// Recorded returns the checksum that was last recorded for a version's file.
func (d *Dir) Recorded(v Version) (sum Checksum, ok bool, err error) {
	err = d.withFile(v, func(f vfs.File, _ vfs.Info) (err error) {
		var a attribute
		a, ok, err = readAttribute(f)
		sum = a.Checksum
		return err
	})
	return sum, ok, err
}

// Restore atomically and durably replaces a version's file with content that has the
// checksum want. It keeps the old file aside, and returns the path of that.
func (d *Dir) Restore(ctx context.Context, v Version, content io.Reader, modTime int64, want Checksum) (aside string, err error) {
	err = d.withFile(v, func(old vfs.File, _ vfs.Info) error {
		if err := d.keepFromGC(v, old); err != nil {
			return err
		}
		temp := d.In(v.Folder(), d.TempName())
		f, err := d.FS.Create(temp, d.Perm)
		if err != nil {
			return err
		}
		defer d.dropTemp(temp) //nolint:errcheck // GC clears up after a failure
		sum, err := Fill(ctx, f, content)
		if err == nil && sum != want {
			err = ErrChecksum
		}
		if err == nil {
			MarkCopy(f, v, modTime, sum)
			err = f.Sync()
		}
		if err := errors.Join(err, f.Close()); err != nil {
			return err
		}
		kept, err := d.keepAside(d.Path(v))
		if err != nil {
			return err
		}
		if err := d.FS.Replace(temp, d.Path(v)); err != nil {
			return err
		}
		aside = kept
		return d.FS.SyncDir(d.FolderPath(v.Folder()))
	})
	return aside, err
}

// HasHadWriter reports whether the directory has ever been opened for writing.
func (d *Dir) HasHadWriter() (bool, error) {
	_, err := d.FS.Lstat(d.Meta(pageFile))
	return err == nil, vfs.Ignore(err, fs.ErrNotExist)
}

// BackupList lies in a backup's [MetaFolder], and lists its files.
const BackupList = "files"

// RemoveBackupList durably makes a backup a store, whose files may change. The list
// would also keep the names of keys that are purged.
func (d *Dir) RemoveBackupList() error {
	if _, err := d.FS.Lstat(d.Meta(BackupList)); err != nil {
		return vfs.Ignore(err, fs.ErrNotExist)
	}
	if err := d.FS.Remove(d.Meta(BackupList)); err != nil {
		return err
	}
	return d.FS.SyncDir(d.MetaPath())
}
