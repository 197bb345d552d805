// Package backup copies an open store, as it is at one moment, into a new store.
//
// The copy refuses to open until it is whole and durable. One that fails is removed.
// It lists its files with their checksums, and a copy of it is verified against that list.
package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/fsjournal/fsjournal/internal/collector"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/internal/wal"
	"github.com/fsjournal/fsjournal/keys"
)

// Options are the settings of a copy.
type Options struct {
	Link     string // an earlier backup, with which unchanged files are shared
	Restore  bool   // the copy is a store for use, and so gets no list of its files
	Progress func(done, total int64)
}

// Run copies a store into a folder that is new or empty.
func Run(ctx context.Context, s *store.Store, folder string, opts Options) (Copied, error) {
	b := &backup{store: s, earlierPath: opts.Link, restore: opts.Restore, list: List{}}
	err := s.WithMeter(ctx, opts.Progress, func(ctx context.Context, meter *store.Meter) error {
		b.meter = meter
		return s.WhileOpenCancelable(ctx, func(ctx context.Context) error { return b.run(ctx, folder) })
	})
	return b.copied, err
}

func (b *backup) run(ctx context.Context, folder string) error {
	if err := b.begin(folder); err != nil {
		return err
	}
	defer b.target.Close() //nolint:errcheck // it holds only a folder open
	release, err := collector.Hold(ctx, b.store.Dir)
	if err == nil {
		err = errors.Join(b.copyAll(ctx), release())
	}
	if err == nil {
		err = b.verifyRest(ctx)
	}
	if err == nil {
		err = b.finish(ctx)
	}
	if err != nil {
		return errors.Join(err, b.abandon())
	}
	// The copy opens from here on. Should this fail it stays, as a crash while
	// it was being removed would leave a part that passes for the whole.
	return b.target.FS.SyncDir(b.target.MetaPath())
}

func (b *backup) begin(folder string) (err error) {
	if b.sourceList, err = ReadList(b.store.Dir); err != nil {
		return err
	}
	if b.target, err = store.DirAt(folder); err != nil {
		return err
	}
	if b.earlierPath != "" {
		if b.earlier, err = store.DirAt(b.earlierPath); err != nil {
			return err
		}
		if err := store.RequireStore(b.earlierPath); err != nil {
			return err
		}
	}
	t := b.target
	if err := b.store.RequireOutside(t.Root); err != nil {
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
	err = store.WriteFormat(t, store.Unfinished)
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

func (b *backup) copyAll(ctx context.Context) error {
	b.store.Catalog.MarkAllStale() // a change by hand just now must count
	all, err := b.store.AllVersions(ctx)
	if err != nil {
		return err
	}
	foreign, err := b.listForeign(ctx)
	if err != nil {
		return err
	}
	if b.meter.Wanted() {
		for _, file := range foreign {
			if file.info.Kind == vfs.Regular {
				b.meter.Total += file.info.Size
			}
		}
		for _, v := range slices.Concat(all...) {
			info, _ := b.store.Catalog.Stat(v) // the copy meets any error again
			b.meter.Total += info.Size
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
		source, err := b.store.Catalog.Open(v)
		if err == nil {
			err = errors.Join(b.copyVersion(ctx, v, source), source.Close())
		} else if errors.Is(err, fs.ErrNotExist) && i < len(versions)-1 {
			continue
		} else if errors.Is(err, fs.ErrNotExist) {
			if live, liveErr := b.store.Live(v); !live {
				return liveErr
			}
			return store.KeyError(v.Key, errors.New("it was purged or removed by hand during the backup; run that again"))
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
	if v.Time <= b.store.Now() { // as ever, a file from the future moves only its own key
		b.lastTime = max(b.lastTime, v.Time)
	}
	return t.InFolder(v.Folder(), func() error { return b.copyFile(ctx, name, source, v) })
}

func (b *backup) finish(ctx context.Context) error {
	t := b.target
	if err := b.flush(); err != nil {
		return err
	}
	now := b.store.Now()
	past := wal.Past{LastTime: max(b.lastTime, now-1), GCHorizon: min(b.store.Log.GCHorizon(), now)}
	if err := wal.Create(t, past); err != nil {
		return err
	}
	if err := b.store.Settings.SaveTo(t); err != nil { // which also flushes the names before it
		return err
	}
	if !b.restore {
		if err := b.writeList(ctx); err != nil {
			return err
		}
	}
	return store.WriteFormat(t, disk.Format)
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
