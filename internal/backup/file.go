package backup

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"slices"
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
	restore         bool
	target, earlier *disk.Dir
	folders         disk.FlushSet
	sourceList      List // nil unless the source is a backup
	list            List
	lastTime        int64
	copied          Copied
	meter           *store.Meter
}

// copyFile makes a file in a folder that exists. Its name is relative to the copy.
// The version is zero for a foreign file.
func (b *backup) copyFile(ctx context.Context, name string, source vfs.Source, v disk.Version) error {
	info, err := source.Stat()
	if err != nil {
		return err
	}
	sum, linked := b.link(ctx, name, source, info)
	if linked {
		b.copied.Linked++
		b.meter.Add(info.Size)
	} else if sum, err = b.write(ctx, name, source, info, v); err != nil {
		return err
	}
	b.list[name] = sum
	b.copied.Files++
	b.copied.Bytes += info.Size
	return b.sourceList.Compare(b.store.Dir, name, sum)
}

func (b *backup) write(ctx context.Context, name string, source vfs.Source, info vfs.Info, v disk.Version) (disk.Checksum, error) {
	t := b.target
	file, err := t.FS.Create(vfs.Join(t.Root, name), t.Perm)
	if err != nil {
		return disk.Checksum{}, err
	}
	sum, err := disk.Fill(ctx, file, b.meter.Counting(io.NewSectionReader(source, 0, info.Size)))
	if v.Ext != "" {
		disk.MarkCopy(file, v, info.ModTime, sum)
	} else {
		_ = file.SetModTime(time.Unix(0, info.ModTime)) // without it, the next backup shares less
	}
	// A later flush through another descriptor may not hear that writing the file failed.
	if err == nil && (!t.HasVolume() || b.copied.Files < flushedSingly) {
		err = file.Sync()
	}
	return sum, errors.Join(err, file.Close())
}

// link shares a file with the earlier backup, if it is the same there and that can be done.
// It reads both, since either may be damaged. After a failure, copying reports what matters.
func (b *backup) link(ctx context.Context, name string, source vfs.Source, info vfs.Info) (sum disk.Checksum, linked bool) {
	if b.earlier == nil {
		return sum, false
	}
	t, path := b.target, vfs.Join(b.earlier.Root, name)
	old, err := t.FS.Lstat(path)
	if err != nil || old.Kind != vfs.Regular || old.ID == info.ID || !old.SameContent(info) {
		return sum, false
	}
	sum, err = disk.ReadChecksum(ctx, source, info.Size)
	oldSum, oldErr := checksumAt(ctx, t.FS, path)
	return sum, err == nil && oldErr == nil && sum == oldSum && t.FS.Link(path, vfs.Join(t.Root, name)) == nil
}

// verifyRest verifies the files in the source's list that were not copied, which
// finds those that are missing.
func (b *backup) verifyRest(ctx context.Context) error {
	for _, name := range slices.Sorted(maps.Keys(b.sourceList)) {
		if _, copied := b.list[name]; copied {
			continue
		}
		if err := b.sourceList.Verify(ctx, b.store.Dir, name); err != nil {
			return err
		}
	}
	return nil
}

// writeList durably lists the files that were copied, and the classes' settings.
func (b *backup) writeList(ctx context.Context) error {
	t := b.target
	var settings []string
	err := t.List(disk.Folder{}, func(e disk.Entry) {
		if e.Role == disk.Subfolder {
			settings = append(settings, vfs.Join(e.Name, disk.SettingsName))
		}
	})
	if err != nil {
		return err
	}
	for _, name := range settings {
		if sum, err := checksumAt(ctx, t.FS, vfs.Join(t.Root, name)); err == nil {
			b.list[name] = sum
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := vfs.ReplaceFile(t.FS, t.Meta(disk.BackupList), b.list.encode(), t.Perm); err != nil {
		return err
	}
	return t.FS.SyncDir(t.MetaPath())
}

// flush makes the copy's files and folders durable.
func (b *backup) flush() error {
	if b.target.HasVolume() && b.copied.Files >= flushedSingly {
		return b.target.FlushVolume()
	}
	return b.target.Flush(&b.folders)
}
