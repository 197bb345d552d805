package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/diskmap"
	"github.com/fsjournal/fsjournal/internal/retention"
	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/internal/wal"
	"github.com/fsjournal/fsjournal/keys"
)

// flushedSingly is how many files a copy flushes one by one. Any more are flushed
// with their whole file system, where that is sure to report a failure.
const flushedSingly = 32

// target is the sink that makes a new store. It writes only into folders that it has made itself,
// and makes symbolic links last, so no entry can lead it outside.
type target struct {
	dir     *disk.Dir
	earlier *disk.Dir // a backup to share unchanged files with, or nil
	list    *List     // nil if the copy is a store for use

	madeRoot bool
	folders  diskmap.Map // those that it has made, relative to the store
	links    []entry
	files    int
	copied   Copied
}

func newTarget(folder string) (*target, error) {
	dir, err := store.DirAt(folder)
	return &target{dir: dir}, err
}

func (t *target) shareWith(backup string) (err error) {
	if t.earlier, err = store.DirAt(backup); err != nil {
		return err
	}
	return store.RequireStore(backup)
}

// fill makes the store from the entries that a source adds. If that fails, it removes them.
func (t *target) fill(ctx context.Context, source func(context.Context) (wal.Past, error)) error {
	if err := t.begin(); err != nil {
		return err
	}
	defer t.dir.Close() //nolint:errcheck // it holds only a folder open
	defer t.folders.Close()
	past, err := source(ctx)
	if err == nil {
		err = t.finish(ctx, past)
	}
	if err != nil {
		return errors.Join(err, t.abandon())
	}
	// The copy opens from here on. Should this fail it stays, as a crash while
	// it was being removed would leave a part that passes for the whole.
	return t.dir.FS.SyncDir(t.dir.MetaPath())
}

func (t *target) begin() (err error) {
	d := t.dir
	_, err = d.FS.Lstat(d.Root)
	t.madeRoot = errors.Is(err, fs.ErrNotExist)
	if err := vfs.MkdirAll(d.FS, d.Root, vfs.Private); err != nil {
		return err
	}
	empty := true
	if err := d.FS.List(d.Root, func(name string, _ vfs.Kind) { empty = empty && name == keys.LostAndFound }); err != nil {
		return err
	} else if !empty {
		return fmt.Errorf("%s is not empty; name a new folder", d.Root)
	}
	if d.Perm, err = vfs.PermOf(d.FS, d.Root); err != nil {
		return err
	}
	if err := d.FS.Mkdir(d.MetaPath(), d.Perm); err != nil { // which only one of two backups can
		return err
	}
	err = store.WriteFormat(d, store.Unfinished)
	if err == nil {
		err = d.FlushPath(d.MetaPath())
	}
	if err == nil {
		err = d.OpenVolume()
	}
	if err != nil {
		return errors.Join(err, t.abandon())
	}
	return nil
}

func (t *target) path(name string) string { return filepath.Join(t.dir.Root, name) }

func (t *target) makeFolder(name string) error {
	if name == "." || name == disk.MetaFolder {
		return nil
	}
	if made, err := t.folders.Has(name); made || err != nil {
		return err
	}
	if err := t.makeFolder(filepath.Dir(name)); err != nil {
		return err
	}
	err := t.dir.FS.Mkdir(t.path(name), t.dir.Perm)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("the folder %s cannot be kept beside a similar name: %w", t.path(name), disk.ErrTaken)
	}
	return errors.Join(err, t.folders.Put(name, ""))
}

func (t *target) add(ctx context.Context, e entry) (sum disk.Checksum, err error) {
	if err := t.makeFolder(filepath.Dir(e.name)); err != nil {
		return sum, err
	}
	t.copied.count(e)
	if e.linkTo != "" {
		t.links = append(t.links, e)
		return sum, nil
	}
	sum, shared := t.share(ctx, e)
	if shared {
		t.copied.Linked++
	} else if sum, err = t.write(ctx, e); err != nil {
		return sum, err
	}
	t.files++
	return sum, t.list.add(e.name, sum)
}

func (t *target) write(ctx context.Context, e entry) (disk.Checksum, error) {
	file, err := t.dir.FS.Create(t.path(e.name), t.dir.Perm)
	if err != nil {
		return disk.Checksum{}, err
	}
	sum, err := disk.Fill(ctx, file, e.content)
	if e.version.Ext != "" {
		disk.MarkCopy(file, e.version, e.info.ModTime, sum)
	} else if !isSettings(e.name) {
		_ = file.SetModTime(time.Unix(0, e.info.ModTime)) // without it, the next backup shares less
	}
	// A later flush through another descriptor may not hear that writing the file failed.
	if err == nil && (!t.dir.HasVolume() || t.files < flushedSingly) {
		err = file.Sync()
	}
	return sum, errors.Join(err, file.Close())
}

// share links a file to the earlier backup's, if it is the same there and that can be done.
// It reads both, since either may be damaged. After a failure, copying reports what matters.
func (t *target) share(ctx context.Context, e entry) (sum disk.Checksum, shared bool) {
	if t.earlier == nil || isSettings(e.name) {
		return sum, false
	}
	fsys, path := t.dir.FS, vfs.Join(t.earlier.Root, e.name)
	old, err := fsys.Lstat(path)
	if err != nil || old.Kind != vfs.Regular || old.ID == e.info.ID || !old.SameContent(e.info) {
		return sum, false
	}
	sum, err = disk.ReadChecksum(ctx, e.file, e.info.Size)
	oldSum, oldErr := checksumAt(ctx, fsys, path)
	return sum, err == nil && oldErr == nil && sum == oldSum && fsys.Link(path, t.path(e.name)) == nil
}

func (t *target) finish(ctx context.Context, past wal.Past) error {
	for _, link := range t.links {
		if err := os.Symlink(link.linkTo, t.path(link.name)); err != nil {
			return err
		}
	}
	if t.list != nil {
		if _, err := t.add(ctx, entry{name: listMember, content: t.list.text()}); err != nil {
			return err
		}
	}
	if err := wal.Create(t.dir, past); err != nil {
		return err
	}
	if err := t.flush(); err != nil {
		return err
	}
	return store.WriteFormat(t.dir, disk.Format)
}

// flush makes the copy's files and folders durable.
func (t *target) flush() error {
	if t.dir.HasVolume() && t.files > flushedSingly {
		return t.dir.FlushVolume()
	}
	if err := errors.Join(t.folders.Put(".", ""), t.folders.Put(disk.MetaFolder, "")); err != nil {
		return err
	}
	return t.folders.Each(func(name, _ string) error { return t.dir.FS.SyncDir(t.path(name)) })
}

// abandon removes what the copy has written, and its mark last.
func (t *target) abandon() error {
	d := t.dir
	var classes []string
	err := d.List(disk.Folder{}, func(e disk.Entry) {
		if e.Role == disk.Subfolder {
			classes = append(classes, vfs.Join(d.Root, e.Name))
		}
	})
	for _, path := range classes {
		err = errors.Join(err, vfs.RemoveTree(d.FS, path))
	}
	if err == nil {
		err = d.FS.SyncDir(d.Root)
	}
	if err == nil { // half of this file would otherwise outlive the mark, and look like a damaged store
		if err = d.FS.Remove(d.Meta(retention.ClockFile)); err == nil {
			err = d.FS.SyncDir(d.MetaPath())
		}
		err = vfs.Ignore(err, fs.ErrNotExist)
	}
	if err == nil {
		err = vfs.RemoveTree(d.FS, d.MetaPath())
	}
	if err == nil && t.madeRoot {
		err = d.FS.RemoveDir(d.Root)
	}
	return err
}
