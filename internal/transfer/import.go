package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/fsjournal/fsjournal/internal/codec"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/diskmap"
	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
)

// An import commits when it has gathered this many files or bytes.
const (
	importFiles = 1000
	importBytes = 16 << 20
)

// An import starts a checkpoint after this many files, since a checkpoint holds the names of all its files in memory.
const checkpointFiles = 20_000

// Import stores each regular file below a folder, with its relative path as the key.
func Import(ctx context.Context, s *store.Store, class, folder string, progress func(done, total int64)) (Result, error) {
	if err := keys.CheckClass(class); err != nil {
		return Result{}, err
	}
	im := &importer{store: s, class: class}
	err := s.WithMeter(ctx, progress, func(ctx context.Context, meter *store.Meter) error {
		im.meter = meter
		return im.run(ctx, folder)
	})
	return im.Result, err
}

func (im *importer) run(ctx context.Context, folder string) error {
	defer im.names.Close()
	defer im.checkpoint.Wait()
	if err := im.list(ctx, folder); err != nil {
		return err
	}
	if err := im.listKeys(ctx); err != nil {
		return err
	}
	err := im.names.Each(func(name, listed string) error {
		newest := disk.Version{Key: disk.Key{Class: im.class, Name: name}}
		if listed != "" {
			newest = store.DecodeVersion(listed)
		}
		err := im.file(ctx, name, newest)
		if err == nil && (len(im.batch) >= importFiles || im.batchBytes >= importBytes) {
			err = im.commit(ctx)
		}
		return err
	})
	if err != nil {
		return err
	}
	return im.commit(ctx)
}

type importer struct {
	Result
	store       *store.Store
	class, root string
	meter       *store.Meter
	storeInfo   fs.FileInfo // nil if it is not known, and then nothing is taken for the store
	names       diskmap.Map // of the regular files, relative to the root; a value is the key's listed version
	files       int
	settledAt   int64 // zero unless the keys have been listed; see [store.Writer]
	batch       []store.Op
	batchBytes  int
	batchAhead  bool // a key in the batch has a version later than settledAt
	unflushed   int  // files written since it last started a checkpoint
	checkpoint  sync.WaitGroup
}

// list finds the regular files below a folder.
func (im *importer) list(ctx context.Context, folder string) (err error) {
	if im.root, err = filepath.Abs(folder); err != nil {
		return err
	}
	if err := im.store.RequireOutside(im.root); err != nil {
		return err
	}
	im.storeInfo, _ = os.Stat(im.store.Dir.Root)
	return im.listFolder(ctx, "")
}

// listFolder lists the root, or a subfolder whose name ends in a slash.
func (im *importer) listFolder(ctx context.Context, prefix string) error {
	var entries diskmap.Map
	defer entries.Close()
	var putErr error
	folder := filepath.Join(im.root, prefix)
	err := vfs.At(folder).List(folder, func(name string, _ vfs.Kind) { putErr = cmp.Or(putErr, entries.Put(name, "")) })
	if putErr != nil || err != nil && prefix == "" {
		return cmp.Or(putErr, err)
	} else if err != nil {
		im.Skipped = append(im.Skipped, err)
	}
	return entries.Each(func(name, _ string) error {
		path := filepath.Join(folder, name)
		switch info, err := os.Lstat(path); {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			im.Skipped = append(im.Skipped, err)
		case os.SameFile(info, im.storeInfo):
		case info.Mode().IsRegular():
			im.meter.Total += info.Size()
			im.files++
			return im.names.Put(prefix+name, "")
		case info.IsDir():
			return im.listFolder(ctx, prefix+name+"/")
		default:
			im.Skipped = append(im.Skipped, fmt.Errorf("%s is not a regular file", path))
		}
		return nil
	})
}

// listKeys finds the newest versions of a large import's keys, all of which the catalog would keep on the heap.
func (im *importer) listKeys(ctx context.Context) error {
	if im.files <= importFiles {
		return nil
	}
	settledAt := im.store.Settled()
	listing, err := im.store.List(ctx, im.class, "", nil)
	if err != nil {
		return vfs.Ignore(err, fs.ErrPermission) // the import may not need that folder
	}
	defer listing.Close()
	im.settledAt = settledAt
	return listing.EachKey(func(versions []disk.Version) error {
		newest := versions[len(versions)-1]
		if imported, err := im.names.Has(newest.Name); !imported {
			return cmp.Or(err, ctx.Err())
		}
		return im.names.Put(newest.Name, store.EncodeVersion(newest))
	})
}

// file returns only errors of the store. One of the file itself skips that.
func (im *importer) file(ctx context.Context, name string, listed disk.Version) error {
	skip := func(err error) error {
		im.Skipped = append(im.Skipped, err)
		return nil
	}
	key, err := keys.Validate(name)
	if err != nil {
		return skip(err)
	}
	if key != name { // an export could not give the name back
		return skip(fmt.Errorf("%q cannot be a key, which must be UTF-8 without control characters, and fit in a file name beside a version; rename it", name))
	}
	file, err := os.Open(filepath.Join(im.root, name))
	if err != nil {
		return skip(err)
	}
	defer file.Close() //nolint:errcheck // it is only read
	info, err := file.Stat()
	if err != nil {
		return skip(err)
	}
	content := io.NewSectionReader(file, 0, info.Size())
	if same, err := im.holds(ctx, listed, content); err != nil {
		return err
	} else if same {
		im.Unchanged++
		im.meter.Add(info.Size())
		return nil
	}
	if info.Size() > importBytes {
		im.add(listed, codec.Encoded{Ext: extFor(name, nil), Stream: im.meter.Counting(content)})
		return im.commit(ctx) // while the file is open
	}
	data := make([]byte, info.Size())
	if _, err := io.ReadFull(im.meter.Counting(content), data); err != nil {
		return skip(fmt.Errorf("read %s: %w", file.Name(), err))
	}
	im.add(listed, codec.Encoded{Ext: extFor(name, data), Data: data})
	im.batchBytes += len(data)
	return nil
}

// extFor gives no extension that the content would belie.
func extFor(name string, data []byte) string {
	ext := keys.ExtOf(name)
	if ext == "" || codec.Validate(ext, data) != nil {
		ext = codec.Binary
	}
	return ext
}

func (im *importer) add(listed disk.Version, value codec.Encoded) {
	im.batchAhead = im.batchAhead || listed.Time > im.settledAt
	op := store.Op{Kind: store.OpStore, Key: listed.Key}
	op.SetValue(value)
	im.batch = append(im.batch, op)
}

func (im *importer) commit(ctx context.Context) error {
	var by store.Writer
	if !im.batchAhead {
		by.SettledAt = im.settledAt
	}
	versions, err := im.store.Commit(ctx, im.batch, by)
	im.Written += len(versions)
	im.batch, im.batchBytes, im.batchAhead = nil, 0, false
	if im.unflushed += len(versions); im.unflushed >= checkpointFiles {
		im.unflushed = 0
		im.checkpoint.Wait()
		im.checkpoint.Go(func() { _ = im.store.WhileOpenWritable(ctx, im.store.Log.TryCheckpoint) }) // the store's next one meets any error again
	}
	return err
}

// open opens a key's value. It asks the catalog only if the listing cannot tell.
func (im *importer) open(ctx context.Context, listed disk.Version) (*store.File, error) {
	if im.settledAt != 0 {
		if file, err := im.store.OpenListed(ctx, listed); !errors.Is(err, fs.ErrNotExist) || errors.Is(err, store.ErrNotFound) {
			return file, err
		}
	}
	return im.store.OpenFile(ctx, listed.Key)
}

// holds reports whether a key's value is just this content. A damaged value is not.
func (im *importer) holds(ctx context.Context, listed disk.Version, content *io.SectionReader) (bool, error) {
	stored, err := im.open(ctx, listed)
	if err != nil {
		return false, vfs.Ignore(err, store.ErrNotFound)
	}
	same, err := Equal(stored.Reader(), content)
	return same, errors.Join(vfs.Ignore(err, disk.ErrDamaged), stored.Close())
}
