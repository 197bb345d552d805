package persist

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/gc"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/internal/wal"
	"github.com/fsjournal/fsjournal/keys"
)

// BackupOptions configures [DB.Backup].
type BackupOptions struct {
	// Link is an earlier backup on the same file system. Files that have not
	// changed since are shared with it, as hard links.
	Link     string
	Progress Progress
}

// Copied counts what a backup or a restore has written.
type Copied struct {
	Files  int
	Bytes  int64
	Linked int // files that are shared with an earlier backup
}

// unfinished stands in a copy's format file until the copy is whole, so that
// nothing opens it.
const unfinished = "unfinished copy"

// flushedSingly is how many files a backup flushes one by one. Any more are flushed
// with their whole file system, where that is sure to report a failure.
const flushedSingly = 32

// Backup copies the store as it is at one moment, history and retention
// included, into a folder that is new or empty. The copy is a store, and is
// durable when Backup returns. Writers go on meanwhile, and GC pauses.
//
// Foreign files and symbolic links under the classes are copied too. Anything
// there that cannot be copied fails the backup.
func (db *DB) Backup(ctx context.Context, folder string, opts *BackupOptions) (Copied, error) {
	b := &backup{db: db, BackupOptions: *cmp.Or(opts, new(BackupOptions))}
	err := db.withProgress(ctx, b.Progress, func(ctx context.Context, progress Progress) error {
		b.Progress = progress
		return db.patiently(ctx, func(ctx context.Context) error { return b.run(ctx, folder) })
	})
	return b.copied, err
}

func (b *backup) run(ctx context.Context, folder string) error {
	if err := b.begin(folder); err != nil {
		return err
	}
	defer b.target.Close() //nolint:errcheck // it holds only a folder open
	release, err := gc.Hold(ctx, b.db.dir)
	if err == nil {
		err = errors.Join(b.copyAll(ctx), release())
	}
	if err == nil {
		err = b.finish()
	}
	if err != nil {
		return errors.Join(err, b.abandon())
	}
	// The copy opens from here on. Should this fail it stays, as a crash while
	// it was being removed would leave a part that passes for the whole.
	return b.target.FS.SyncDir(b.target.MetaPath())
}

// Restore copies a backup into a directory that is new or empty.
func Restore(ctx context.Context, backup, dir string, progress Progress) (Copied, error) {
	if err := requireStore(backup); err != nil {
		return Copied{}, err
	}
	source, err := Open(backup, &Options{ReadOnly: true})
	if err != nil {
		return Copied{}, err
	}
	copied, err := source.Backup(ctx, dir, &BackupOptions{Progress: progress})
	return copied, errors.Join(err, source.Close())
}

func requireStore(dir string) error {
	ok, err := IsStore(dir)
	if !ok && err == nil {
		return fmt.Errorf("%s holds no store", dir)
	}
	return err
}

type backup struct {
	BackupOptions
	db              *DB
	target, earlier *disk.Dir
	folders         disk.FlushSet
	lastTime        int64
	copied          Copied
	meter           meter
}

func (b *backup) begin(folder string) (err error) {
	if b.target, err = dirAt(folder); err != nil {
		return err
	}
	if b.Link != "" {
		if b.earlier, err = dirAt(b.Link); err != nil {
			return err
		}
		if err := requireStore(b.Link); err != nil {
			return err
		}
	}
	t := b.target
	if err := b.db.requireOutside(t.Root); err != nil {
		return err
	}
	if err := vfs.MkdirAll(t.FS, t.Root, vfs.Private); err != nil {
		return err
	}
	empty := true
	if err := t.FS.List(t.Root, func(name string, _ vfs.Kind) { empty = empty && name == keys.LostAndFound }); err != nil {
		return err
	} else if !empty {
		return fmt.Errorf("%s is not empty; name a new folder", t.Root)
	}
	if t.Perm, err = vfs.PermOf(t.FS, t.Root); err != nil {
		return err
	}
	if err := t.FS.Mkdir(t.MetaPath(), t.Perm); err != nil { // which only one of two backups can
		return err
	}
	err = writeFormat(t, unfinished)
	if err == nil {
		err = t.FlushPath(t.MetaPath())
	}
	if err == nil {
		err = t.OpenVolume()
	}
	if err != nil {
		return errors.Join(err, b.abandon())
	}
	return nil
}

// requireOutside refuses a folder in the store, where its files would pass for
// keys. Links count as what they lead to, those of classes included.
func (db *DB) requireOutside(path string) error {
	roots := []string{db.dir.Root}
	err := db.dir.List(disk.Folder{}, func(e disk.Entry) {
		if e.Role == disk.Subfolder {
			roots = append(roots, vfs.Join(db.dir.Root, e.Name))
		}
	})
	resolved := resolveLinks(path)
	for _, root := range roots {
		if inside, err := filepath.Rel(resolveLinks(root), resolved); err == nil && filepath.IsLocal(inside) {
			return fmt.Errorf("%s lies in the store; name a folder outside it", path)
		}
	}
	return err
}

// resolveLinks follows the links in as much of an absolute path as can be reached.
func resolveLinks(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolveLinks(parent), filepath.Base(path))
	}
	return path
}

func (b *backup) copyAll(ctx context.Context) error {
	b.db.catalog.DistrustAll() // a change by hand just now must count
	all, err := b.db.everyKey(ctx)
	if err != nil {
		return err
	}
	foreign, err := b.listForeign(ctx)
	if err != nil {
		return err
	}
	if b.Progress != nil {
		b.meter.progress = b.Progress
		for _, file := range foreign {
			if file.info.Kind == vfs.Regular {
				b.meter.total += file.info.Size
			}
		}
		for _, v := range slices.Concat(all...) {
			info, _ := b.db.catalog.Stat(v) // the copy meets any error again
			b.meter.total += info.Size
		}
	}
	for _, versions := range all {
		if err := b.copyKey(ctx, versions); err != nil {
			return err
		}
	}
	return cmp.Or(b.copyForeign(ctx, foreign), ctx.Err())
}

// copyKey goes newest first. A pass of GC that began before the hold may still
// take old versions, and whole keys that were already dead.
func (b *backup) copyKey(ctx context.Context, versions []disk.Version) error {
	for i, v := range slices.Backward(versions) {
		if err := ctx.Err(); err != nil {
			return err
		}
		source, err := b.db.catalog.Open(v)
		if err == nil {
			err = errors.Join(b.copyVersion(ctx, v, source), source.Close())
		} else if errors.Is(err, fs.ErrNotExist) && i < len(versions)-1 {
			continue
		} else if errors.Is(err, fs.ErrNotExist) {
			if live, liveErr := b.db.live(v); !live {
				return liveErr
			}
			return keyError(v.Key, errors.New("it was purged or removed by hand during the backup; run that again"))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *backup) copyVersion(ctx context.Context, v disk.Version, source vfs.Source) error {
	t := b.target
	name, err := filepath.Rel(t.Root, t.Path(v))
	if err != nil {
		return err
	}
	b.folders.AddFolder(v.Folder())
	if v.Time <= b.db.now() { // as ever, a file from the future moves only its own key
		b.lastTime = max(b.lastTime, v.Time)
	}
	return t.InFolder(v.Folder(), func() error { return b.copyFile(ctx, name, source) })
}

// copyFile makes a file in a folder that exists. Its name is relative to the copy.
func (b *backup) copyFile(ctx context.Context, name string, source vfs.Source) error {
	info, err := source.Stat()
	if err != nil {
		return err
	}
	if b.link(name, info) {
		b.copied.Linked++
		b.meter.add(info.Size)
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
	_, err = vfs.Fill(ctx, file, b.meter.counting(io.NewSectionReader(source, 0, info.Size)))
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
	return err == nil && old.Kind == vfs.Regular && old.ID != info.ID && old.Size == info.Size && old.ModTime == info.ModTime &&
		t.FS.Link(path, vfs.Join(t.Root, name)) == nil
}

// flush makes the copy's files and folders durable.
func (b *backup) flush() error {
	if b.target.HasVolume() && b.copied.Files >= flushedSingly {
		return b.target.FlushVolume()
	}
	return b.target.Flush(&b.folders)
}

func (b *backup) finish() error {
	t := b.target
	if err := b.flush(); err != nil {
		return err
	}
	collected, forgotten := b.db.log.Horizons()
	now := b.db.now()
	past := wal.Past{LastTime: max(b.lastTime, now-1), GCHorizon: min(collected, now), DeleteHorizon: min(forgotten, now)}
	if err := wal.Create(t, past); err != nil {
		return err
	}
	if err := b.db.settings.SaveTo(t); err != nil { // which also flushes the names before it
		return err
	}
	return writeFormat(t, format)
}

// abandon removes what the backup has written, and its mark last.
func (b *backup) abandon() error {
	t := b.target
	var classes []string
	err := t.List(disk.Folder{}, func(e disk.Entry) {
		if e.Role == disk.Subfolder {
			classes = append(classes, vfs.Join(t.Root, e.Name))
		}
	})
	for _, path := range classes {
		err = errors.Join(err, vfs.RemoveTree(t.FS, path))
	}
	if err == nil {
		err = t.FS.SyncDir(t.Root)
	}
	if err != nil {
		return err
	}
	return vfs.RemoveTree(t.FS, t.MetaPath())
}
