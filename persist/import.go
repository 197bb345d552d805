package persist

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/fsjournal/fsjournal/internal/codec"
	"github.com/fsjournal/fsjournal/keys"
)

// Transfer is what [DB.Import] or [DB.Export] has done.
type Transfer struct {
	Written   int
	Unchanged int
	// Skipped has the reason for each file that was left out. The rest went on.
	Skipped []error
	// Renamed has the files that needed another name, and the names they got.
	Renamed map[string]string
}

func (t *Transfer) noteName(wanted, got string) {
	if wanted == got {
		return
	}
	if t.Renamed == nil {
		t.Renamed = map[string]string{}
	}
	t.Renamed[wanted] = got
}

// An import commits when it has gathered this many files or bytes.
const (
	importFiles = 1000
	importBytes = 16 << 20
)

// Import stores each regular file below a folder, with its relative path as the
// key. A file that its key already holds adds no version, so it is safe to run
// again. Modes, times, links and empty folders are not kept.
//
// A version gets its file's extension where it can, and otherwise "bin".
func (db *DB) Import(ctx context.Context, class, folder string, progress Progress) (Transfer, error) {
	if err := keys.CheckClass(class); err != nil {
		return Transfer{}, err
	}
	im := &importer{db: db, class: class, meter: meter{progress: progress}}
	names, err := im.list(ctx, folder)
	for i := 0; i < len(names) && err == nil; i++ {
		err = im.file(ctx, names[i])
		if err == nil && (im.batch.Len() >= importFiles || im.batchBytes >= importBytes) {
			err = im.commit(ctx)
		}
	}
	if err == nil {
		err = im.commit(ctx)
	}
	return im.Transfer, err
}

type importer struct {
	Transfer
	db          *DB
	class, root string
	meter       meter
	batch       Batch
	batchBytes  int
}

// list returns the regular files below a folder, relative to it.
func (im *importer) list(ctx context.Context, folder string) (names []string, err error) {
	if im.root, err = filepath.Abs(folder); err != nil {
		return nil, err
	}
	if err := im.db.requireOutside(im.root); err != nil {
		return nil, err
	}
	store, _ := os.Stat(im.db.dir.Root) // without it, nothing is taken for the store
	top := im.root + string(filepath.Separator)
	err = filepath.WalkDir(top, func(path string, _ fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = os.Lstat(path)
		}
		switch {
		case err != nil && path == top:
			return err
		case err != nil:
			im.Skipped = append(im.Skipped, err)
		case os.SameFile(info, store):
			return fs.SkipDir
		case info.Mode().IsRegular():
			name, err := filepath.Rel(im.root, path)
			names, im.meter.total = append(names, filepath.ToSlash(name)), im.meter.total+info.Size()
			return err
		case !info.IsDir():
			im.Skipped = append(im.Skipped, fmt.Errorf("%s is not a regular file", path))
		}
		return ctx.Err()
	})
	return names, err
}

// file returns only errors of the store. One of the file itself skips that.
func (im *importer) file(ctx context.Context, name string) error {
	skip := func(err error) error {
		im.Skipped = append(im.Skipped, err)
		return nil
	}
	key, err := keys.Validate(name)
	if err != nil {
		return skip(err)
	}
	im.noteName(name, key)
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
	if same, err := im.db.holds(ctx, im.class, key, content); err != nil {
		return err
	} else if same {
		im.Unchanged++
		im.meter.add(info.Size())
		return nil
	}
	if info.Size() > importBytes {
		_, err := im.db.Store(ctx, im.class, key, im.meter.counting(content), extFor(name, nil))
		if err == nil {
			im.Written++
		}
		return err
	}
	data := make([]byte, info.Size())
	if _, err := io.ReadFull(im.meter.counting(content), data); err != nil {
		return skip(fmt.Errorf("read %s: %w", file.Name(), err))
	}
	im.batch.Store(im.class, key, data, extFor(name, data))
	im.batchBytes += len(data)
	return nil
}

// extFor gives no extension that the content would belie.
func extFor(name string, data []byte) WriteOption {
	ext := keys.ExtOf(name)
	if ext == "" || codec.Validate(ext, data) != nil {
		ext = codec.Binary
	}
	return Ext(ext)
}

func (im *importer) commit(ctx context.Context) error {
	versions, err := im.db.Commit(ctx, &im.batch)
	im.Written += len(versions)
	im.batch, im.batchBytes = Batch{}, 0
	return err
}

// holds reports whether a key's value is just this content.
func (db *DB) holds(ctx context.Context, class, key string, content *io.SectionReader) (bool, error) {
	stored, err := db.Open(ctx, class, key)
	if err != nil {
		return false, ignoreAbsence(err)
	}
	same, err := stored.equals(content)
	return same, errors.Join(err, stored.Close())
}

// equals moves neither reader.
func (s *Stream) equals(other *io.SectionReader) (bool, error) {
	size := s.section.Size()
	if size != other.Size() {
		return false, nil
	}
	const chunk = 256 << 10
	mine, theirs := make([]byte, min(size, chunk)), make([]byte, min(size, chunk))
	for at := int64(0); at < size; at += chunk {
		n := min(size-at, chunk)
		_, err := s.ReadAt(mine[:n], at)
		_, otherErr := other.ReadAt(theirs[:n], at)
		if err := errors.Join(err, otherErr); err != nil || !bytes.Equal(mine[:n], theirs[:n]) {
			return false, err
		}
	}
	return true, nil
}
