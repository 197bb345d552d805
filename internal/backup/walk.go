package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fsjournal/fsjournal/internal/collector"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/diskmap"
	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/internal/wal"
)

// errChanged means that a file did not stay as it was while it was being copied.
var errChanged = errors.New("it was purged or changed by hand during the backup; run that again")

// walk gives a sink the files of an open store.
type walk struct {
	store  *store.Store
	id     string
	out    sink
	meter  *store.Meter
	wanted filter
	// unchanged, if it is not nil, reports whether the sink has a version's file already.
	unchanged func(name string, v disk.Version, newest bool) (bool, error)

	sourceList  *List          // nil unless the store is a backup; it loses each file that has been verified
	foreign     diskmap.Map    // the names of what lies under the classes and is not the store's
	listing     *store.Listing // nil unless it copies the whole store
	lastTime    int64
	lostHistory bool // an old version was gone when its turn came
}

// snapshot calls visit with the versions of each key that a walk copies, oldest first.
type snapshot func(visit func([]disk.Version) error) error

func snapshotOf(keys [][]disk.Version) snapshot {
	return func(visit func([]disk.Version) error) (err error) {
		for i := 0; i < len(keys) && err == nil; i++ {
			err = visit(keys[i])
		}
		return err
	}
}

// all copies the whole store.
func (w *walk) all(ctx context.Context) (wal.Past, error) {
	past, err := w.run(ctx, func() (snapshot, error) { return w.listStore(ctx) })
	if err != nil {
		return past, err
	}
	return past, w.verifyRest(ctx)
}

// listStore returns a snapshot of every key, and notes the foreign files.
func (w *walk) listStore(ctx context.Context) (_ snapshot, err error) {
	w.listing, err = w.store.List(ctx, "", "", w.noteForeign)
	return w.listing.EachKey, err
}

// run takes a snapshot and copies it, with the settings. It returns what the copy's log must know.
func (w *walk) run(ctx context.Context, take func() (snapshot, error)) (past wal.Past, err error) {
	release, err := collector.Hold(ctx, w.store.Dir)
	if err != nil {
		return past, err
	}
	defer func() { err = errors.Join(err, release()) }()
	defer w.foreign.Close()
	s, err := take()
	if w.listing != nil {
		defer w.listing.Close()
	}
	if err != nil {
		return past, err
	}
	settings, err := w.store.Settings.Files()
	if err == nil {
		err = w.copySnapshot(ctx, s)
	}
	if err == nil && w.lostHistory { // a purge records in the settings how far back history is whole
		settings, err = w.store.Settings.Files()
	}
	if err == nil {
		err = w.copySettings(ctx, settings)
	}
	now := w.store.Now()
	return wal.Past{LastTime: max(w.lastTime, w.store.Log.LastTime(), now-1), GCHorizon: min(w.store.Log.GCHorizon(), now)}, err
}

func (w *walk) copySnapshot(ctx context.Context, s snapshot) error {
	if w.meter.Wanted() {
		if err := w.measure(ctx, s); err != nil {
			return err
		}
	}
	if err := s(func(versions []disk.Version) error { return w.copyKey(ctx, versions) }); err != nil {
		return err
	}
	err := w.foreign.Each(func(name, _ string) error { return cmp.Or(w.copyForeign(ctx, name), ctx.Err()) })
	return cmp.Or(err, ctx.Err())
}

// measure gives the meter its total. The copy meets any error of a file again.
func (w *walk) measure(ctx context.Context, s snapshot) error {
	err := w.foreign.Each(func(name, _ string) error {
		if info, _ := w.store.Dir.FS.Lstat(filepath.Join(w.store.Dir.Root, name)); info.Kind == vfs.Regular {
			w.meter.Total += info.Size
		}
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	return s(func(versions []disk.Version) error {
		for _, v := range versions {
			if w.wanted(w.nameOf(w.store.Dir.Path(v))) {
				info, _ := w.store.Catalog.Stat(v)
				w.meter.Total += info.Size
			}
		}
		return ctx.Err()
	})
}

// nameOf returns a path in the store as one that is relative to it.
func (w *walk) nameOf(path string) string {
	return strings.TrimPrefix(path[len(w.store.Dir.Root):], separator)
}

// copyKey goes newest first. A pass of GC that began before the hold may still
// take old versions, and whole keys that were already dead.
func (w *walk) copyKey(ctx context.Context, versions []disk.Version) error {
	now := w.store.Now()
	for i, v := range slices.Backward(versions) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if v.Time <= now { // as ever, a file from the future moves only its own key
			w.lastTime = max(w.lastTime, v.Time)
		}
		name, newest := w.nameOf(w.store.Dir.Path(v)), i == len(versions)-1
		if !w.wanted(name) {
			continue
		}
		if w.unchanged != nil {
			if unchanged, err := w.unchanged(name, v, newest); err != nil {
				return err
			} else if unchanged {
				continue
			}
		}
		source, err := w.store.Catalog.Open(v)
		switch {
		case err == nil:
			err = w.copyFile(ctx, entry{name: name, version: v}, source)
		case errors.Is(err, fs.ErrNotExist) && !newest:
			w.lostHistory, err = true, nil
		case errors.Is(err, fs.ErrNotExist):
			if live, liveErr := w.store.Live(v); !live {
				return liveErr
			}
			err = store.KeyError(v.Key, errChanged)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// copyFile closes the source.
func (w *walk) copyFile(ctx context.Context, e entry, source vfs.Source) error {
	return closing(source, func() (err error) {
		if e.info, err = source.Stat(); err != nil {
			return err
		}
		unread := &io.LimitedReader{R: w.meter.Counting(io.NewSectionReader(source, 0, e.info.Size)), N: e.info.Size}
		e.content, e.file = unread, source
		sum, err := w.out.add(ctx, e)
		if err != nil {
			return err
		}
		if sum.Size != e.info.Size {
			return fmt.Errorf("%s: %w", vfs.Join(w.store.Dir.Root, e.name), errChanged)
		}
		if unread.N > 0 {
			w.meter.Add(unread.N)
		}
		if err := w.sourceList.Compare(w.store.Dir.Root, e.name, sum); err != nil {
			return err
		}
		return w.sourceList.Remove(e.name)
	})
}

// noteForeign has the walk copy an entry of a folder, if it lies under a class and is not the store's.
func (w *walk) noteForeign(f disk.Folder, e disk.Entry) error {
	if f.Class == "" {
		return nil
	}
	return w.store.Dir.ForeignFiles(f, []disk.Entry{e}, func(path string, _ vfs.Info) error {
		if name := w.nameOf(path); w.wanted(name) {
			return w.foreign.Put(name, "")
		}
		return nil
	})
}

// copyForeign copies a file, or a link and not what it leads to. It passes over one that has been removed.
func (w *walk) copyForeign(ctx context.Context, name string) error {
	path := filepath.Join(w.store.Dir.Root, name)
	info, err := w.store.Dir.FS.Lstat(path)
	if err != nil {
		return vfs.Ignore(err, fs.ErrNotExist)
	}
	if info.Kind == vfs.Regular {
		source, err := w.store.Dir.FS.Open(path)
		if err != nil {
			return vfs.Ignore(err, fs.ErrNotExist)
		}
		return w.copyFile(ctx, entry{name: name}, source)
	}
	to, err := os.Readlink(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return fmt.Errorf("%s cannot be copied, as it is no file, folder or readable link; move it out of the store: %w", path, err)
	}
	_, err = w.out.add(ctx, entry{name: name, info: vfs.Info{ModTime: info.ModTime}, linkTo: to})
	return err
}

func (w *walk) copySettings(ctx context.Context, files map[string][]byte) error {
	if w.id != "" {
		files[metaName(idFile)] = []byte(w.id + "\n")
	}
	now := w.store.Now()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if !w.wanted(name) {
			continue
		}
		if _, err := w.out.add(ctx, inMemory(name, files[name], now)); err != nil {
			return err
		}
	}
	return nil
}

// verifyRest verifies the files in the source's list that were not copied, which
// finds those that are missing.
func (w *walk) verifyRest(ctx context.Context) error {
	return w.sourceList.Each(func(name string) error {
		if !w.wanted(name) {
			return nil
		}
		return w.sourceList.Verify(ctx, w.store.Dir, name)
	})
}
