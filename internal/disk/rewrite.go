package disk

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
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

// Rewrite is [Dir.Redirty] for a file that holds data, or parts of it. It works
// in place, so that readers never find the version missing.
func (d *Dir) Rewrite(v Version, data []byte) error {
	return d.WithReserve(func() error {
		f, err := d.FS.OpenRW(d.Path(v))
		if err != nil {
			return err
		}
		_, err = f.WriteAt(data, 0)
		recordChecksum(f, checksumOf(data))
		return errors.Join(err, unlessRefused(f.SetModTime(time.Unix(0, v.Time))), f.Close())
	})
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
