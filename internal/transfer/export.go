package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/diskmap"
	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
)

// Export writes the keys of one class that a query matches into a folder. A damaged
// value is skipped, and fails the export once the rest is written.
func Export(ctx context.Context, s *store.Store, q store.Query, folder string, progress func(done, total int64)) (Result, error) {
	ex := &exporter{store: s, query: q}
	defer ex.keys.Close()
	defer ex.folders.Close()
	err := s.WithMeter(ctx, progress, func(ctx context.Context, meter *store.Meter) error {
		ex.meter = meter
		return ex.run(ctx, folder)
	})
	return ex.Result, err
}

func (ex *exporter) run(ctx context.Context, folder string) error {
	err := ex.list(ctx)
	if err != nil {
		return err
	}
	if folder, err = filepath.Abs(folder); err != nil {
		return err
	}
	if err := ex.store.RequireOutside(folder); err != nil {
		return err
	}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	if ex.root, err = os.OpenRoot(folder); err != nil {
		return err
	}
	err = ex.keys.Each(func(encoded, _ string) error { return ex.key(ctx, store.DecodeVersion(encoded)) })
	if i := slices.IndexFunc(ex.Skipped, func(err error) bool { return errors.Is(err, disk.ErrDamaged) }); i >= 0 && err == nil {
		err = ex.Skipped[i]
	}
	return errors.Join(err, ex.leaveFolder(), ex.root.Close())
}

type exporter struct {
	Result
	store   *store.Store
	query   store.Query
	meter   *store.Meter
	keys    diskmap.Map // their newest versions, encoded
	folders diskmap.Map // the keys' prefixes, without their last slash

	root       *os.Root
	folder     *os.Root // the one last written in, kept to spare the walk to it
	folderName string
}

func (ex *exporter) list(ctx context.Context) error {
	if err := keys.CheckClass(ex.query.Class); err != nil {
		return err
	}
	var lastFolder string
	return ex.store.SearchOnce(ctx, ex.query, func(v disk.Version) error {
		folder, _ := keys.Split(v.Name)
		for above := folder; !strings.HasPrefix(lastFolder, above); above, _ = keys.Split(above[:len(above)-1]) {
			if err := ex.folders.Put(above[:len(above)-1], ""); err != nil {
				return err
			}
		}
		lastFolder = folder
		if ex.meter.Wanted() {
			info, _ := ex.store.Stat(ctx, v) // the copy meets any error again
			ex.meter.Total += info.Size
		}
		return ex.keys.Put(store.EncodeVersion(v), "")
	})
}

func (ex *exporter) nameOf(key string) (string, error) {
	segments := strings.Split(key, "/")
	for i, segment := range segments {
		if _, err := filepath.Localize(segment); err != nil || segment == "." {
			segments[i] = keys.FolderName(segment)
		}
	}
	isFolder, err := ex.folders.Has(key)
	if isFolder {
		segments = append(segments, OwnValueFile)
	}
	return strings.Join(segments, "/"), err
}

// open opens a version that was listed, or else the one that has replaced it.
func (ex *exporter) open(ctx context.Context, v disk.Version) (*store.File, error) {
	if !ex.query.At.IsZero() {
		return ex.store.OpenFileAt(ctx, v.Key, store.Nanos(ex.query.At))
	}
	value, err := ex.store.OpenVersion(ctx, v)
	if errors.Is(err, store.ErrCollected) {
		return ex.store.OpenFile(ctx, v.Key)
	}
	return value, err
}

func (ex *exporter) key(ctx context.Context, v disk.Version) error {
	name, err := ex.nameOf(v.Name)
	if err != nil {
		return err
	}
	value, err := ex.open(ctx, v)
	if err != nil {
		return vfs.Ignore(err, store.ErrNotFound) // deleted meanwhile
	}
	defer value.Close() //nolint:errcheck // it is only read

	err = ex.enterFolder(path.Dir(name))
	if err == nil {
		err = ex.write(ctx, path.Base(name), value)
	}
	switch {
	case err == nil:
		ex.noteName(v.Name, name)
	case vfs.IsFull(err) || ctx.Err() != nil:
		return err
	case errors.Is(err, disk.ErrDamaged):
		ex.Skipped = append(ex.Skipped, err)
	default:
		ex.Skipped = append(ex.Skipped, fmt.Errorf("%s: %w", filepath.Join(ex.root.Name(), name), err))
	}
	return nil
}

func (ex *exporter) enterFolder(name string) (err error) {
	if ex.folder != nil && name == ex.folderName {
		return nil
	}
	if err := errors.Join(ex.leaveFolder(), ex.root.MkdirAll(name, 0o777)); err != nil {
		return err
	}
	ex.folderName = name
	ex.folder, err = ex.root.OpenRoot(name)
	return err
}

func (ex *exporter) leaveFolder() error {
	folder := ex.folder
	ex.folder = nil
	if folder == nil {
		return nil
	}
	return folder.Close()
}

func (ex *exporter) write(ctx context.Context, name string, value *store.File) error {
	file, err := ex.folder.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		ex.meter.Add(value.Info.Size)
		return ex.compare(name, value)
	} else if err != nil {
		return err
	}
	_, err = vfs.Fill(ctx, file, ex.meter.Counting(value.Reader()))
	if err := errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, ex.folder.Remove(name))
	}
	ex.Written++
	return nil
}

func (ex *exporter) compare(name string, value *store.File) error {
	info, err := ex.folder.Lstat(name)
	same := false
	if err == nil && info.Mode().IsRegular() {
		var file *os.File
		file, err = ex.folder.Open(name)
		if err == nil {
			same, err = Equal(value.Reader(), io.NewSectionReader(file, 0, info.Size()))
			err = errors.Join(err, file.Close())
		}
	}
	if err == nil && !same {
		return errors.New("something else is already there, and was left as it is")
	} else if err == nil {
		ex.Unchanged++
	}
	return err
}
