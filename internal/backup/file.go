package backup

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// flushedSingly is how many files a backup flushes one by one. Any more are flushed
// with their whole file system, where that is sure to report a failure.
const flushedSingly = 32

// Copied counts what a backup has written.
type Copied struct {
	Files  int
	Bytes  int64
	Linked int
}

type backup struct {
	store           *store.Store
	earlierPath     string // of a backup to share unchanged files with, or ""
	target, earlier *disk.Dir
	folders         disk.FlushSet
	lastTime        int64
	copied          Copied
	meter           *store.Meter
}

// copyFile makes a file in a folder that exists. Its name is relative to the copy.
func (b *backup) copyFile(ctx context.Context, name string, source vfs.Source) error {
	info, err := source.Stat()
	if err != nil {
		return err
	}
	if b.link(name, info) {
		b.copied.Linked++
		b.meter.Add(info.Size)
	} else if err := b.write(ctx, name, source, info); err != nil {
		return err
	}
	b.copied.Files++
	b.copied.Bytes += info.Size
	return nil
}

func (b *backup) write(ctx context.Context, name string, source vfs.Source, info vfs.Info) error {
	t := b.target
	file, err := t.FS.Create(vfs.Join(t.Root, name), t.Perm)
	if err != nil {
		return err
	}
	_, err = vfs.Fill(ctx, file, b.meter.Counting(io.NewSectionReader(source, 0, info.Size)))
	if err == nil {
		_ = file.SetModTime(time.Unix(0, info.ModTime)) // without it, the next backup shares less and GC keeps more
	}
	// A later flush through another descriptor may not hear that writing the file failed.
	if err == nil && (!t.HasVolume() || b.copied.Files < flushedSingly) {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// link shares a file with the earlier backup, if it is the same there and that can be done.
func (b *backup) link(name string, info vfs.Info) bool {
	if b.earlier == nil {
		return false
	}
	t, path := b.target, vfs.Join(b.earlier.Root, name)
	old, err := t.FS.Lstat(path)
	return err == nil && old.Kind == vfs.Regular && old.ID != info.ID && old.SameContent(info) &&
		t.FS.Link(path, vfs.Join(t.Root, name)) == nil
}

// flush makes the copy's files and folders durable.
func (b *backup) flush() error {
	if b.target.HasVolume() && b.copied.Files >= flushedSingly {
		return b.target.FlushVolume()
	}
	return b.target.Flush(&b.folders)
}
