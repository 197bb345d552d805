package disk

import (
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// Spool streams a large value into a temporary file in the folder f, and returns
// its name once file and name are durable. The log then only refers to it.
func (d *Dir) Spool(ctx context.Context, f Folder, r io.Reader) (temp string, err error) {
	var file vfs.File
	temp = d.TempName()
	err = d.InFolder(f, func() (err error) {
		file, err = d.FS.Create(d.In(f, temp), d.Perm)
		return err
	})
	if err != nil {
		return "", err
	}
	filled := false
	defer func() {
		if !filled { // r has panicked, and GC clears up after a failure
			_ = file.Close()
			_ = d.DropSpooled(f, temp)
		}
	}()
	sum, err := Fill(ctx, file, r)
	filled = true
	if err == nil {
		recordChecksum(file, sum)
		err = file.Sync()
	}
	err = errors.Join(err, file.Close())
	if err == nil {
		var path FlushSet
		path.AddFolder(f)
		err = d.Flush(&path)
	}
	if err != nil {
		return "", errors.Join(err, d.DropSpooled(f, temp))
	}
	return temp, nil
}

// PublishSpooled gives a spooled file the name of v. It keeps its old name too,
// until [Dir.DropSpooled]: not every file system renames atomically across a
// power cut, and this is the value's only copy.
func (d *Dir) PublishSpooled(v Version, temp string) error {
	from, to := d.In(v.Folder(), temp), d.Path(v)
	if _, err := d.FS.Lstat(to); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return d.WithReserve(func() error {
		if err := d.setVersionTime(from, v); err != nil {
			return err
		}
		err := d.FS.Link(from, to)
		if errors.Is(err, errors.ErrUnsupported) {
			err = d.FS.Rename(from, to)
		}
		return err
	})
}

// DropSpooled removes a spooled file's temporary name.
func (d *Dir) DropSpooled(f Folder, temp string) error {
	return d.dropTemp(d.In(f, temp))
}
