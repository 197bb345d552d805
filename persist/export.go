package persist

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
)

// Export writes the keys of one class that a query matches into a folder, as
// ordinary files named by the keys. It overwrites nothing, and writes nothing
// outside the folder. For a copy of one moment, set [Query.At] or use [DB.Backup].
//
// A segment that no path can hold, such as "..", is escaped as in the store. A
// key that is also a folder becomes the [OwnValueFile] in it.
func (db *DB) Export(ctx context.Context, q Query, folder string, progress Progress) (done Transfer, err error) {
	err = db.withProgress(ctx, progress, func(ctx context.Context, progress Progress) (err error) {
		done, err = db.export(ctx, q, folder, progress)
		return err
	})
	return done, err
}

func (db *DB) export(ctx context.Context, q Query, folder string, progress Progress) (Transfer, error) {
	ex := &exporter{db: db, query: q, meter: meter{progress: progress}, folders: map[string]bool{}}
	versions, err := ex.list(ctx)
	if err != nil {
		return Transfer{}, err
	}
	if folder, err = filepath.Abs(folder); err != nil {
		return Transfer{}, err
	}
	if err := db.requireOutside(folder); err != nil {
		return Transfer{}, err
	}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return Transfer{}, err
	}
	if ex.root, err = os.OpenRoot(folder); err != nil {
		return Transfer{}, err
	}
	for i := 0; i < len(versions) && err == nil; i++ {
		err = ex.key(ctx, versions[i])
	}
	return ex.Transfer, errors.Join(err, ex.leaveFolder(), ex.root.Close())
}

type exporter struct {
	Transfer
	db      *DB
	query   Query
	meter   meter
	folders map[string]bool // the keys' prefixes, without their last slash

	root       *os.Root
	folder     *os.Root // the one last written in, kept to spare the walk to it
	folderName string
}

func (ex *exporter) list(ctx context.Context) (versions []Version, err error) {
	if err := keys.CheckClass(ex.query.Class); err != nil {
		return nil, err
	}
	for v, err := range ex.db.Search(ctx, ex.query) {
		if err != nil {
			return nil, err
		}
		versions = append(versions, v)
		for above, _ := keys.Split(v.Key); above != ""; above, _ = keys.Split(above[:len(above)-1]) {
			ex.folders[above[:len(above)-1]] = true
		}
		if ex.meter.progress == nil {
			continue
		}
		if info, err := ex.db.Stat(ctx, v); err == nil { // the copy meets any error again
			ex.meter.total += info.Size()
		}
	}
	return versions, nil
}

func (ex *exporter) nameOf(key string) string {
	segments := strings.Split(key, "/")
	for i, segment := range segments {
		if _, err := filepath.Localize(segment); err != nil || segment == "." {
			segments[i] = keys.FolderName(segment)
		}
	}
	if ex.folders[key] {
		segments = append(segments, OwnValueFile)
	}
	return strings.Join(segments, "/")
}

func (ex *exporter) key(ctx context.Context, v Version) (err error) {
	var value *Stream
	if ex.query.At.IsZero() {
		value, err = ex.db.Open(ctx, v.Class, v.Key)
	} else {
		value, err = ex.db.OpenAt(ctx, v.Class, v.Key, ex.query.At)
	}
	if err != nil {
		return ignoreAbsence(err) // deleted meanwhile
	}
	defer value.Close() //nolint:errcheck // it is only read

	name := ex.nameOf(v.Key)
	err = ex.enterFolder(path.Dir(name))
	if err == nil {
		err = ex.write(ctx, path.Base(name), value)
	}
	switch {
	case err == nil:
		ex.noteName(v.Key, name)
	case vfs.IsFull(err) || ctx.Err() != nil:
		return err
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

func (ex *exporter) write(ctx context.Context, name string, value *Stream) error {
	file, err := ex.folder.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		ex.meter.add(value.section.Size())
		return ex.compare(name, value)
	} else if err != nil {
		return err
	}
	_, err = vfs.Fill(ctx, file, ex.meter.counting(value))
	if err := errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, ex.folder.Remove(name))
	}
	ex.Written++
	return nil
}

func (ex *exporter) compare(name string, value *Stream) error {
	info, err := ex.folder.Lstat(name)
	same := false
	if err == nil && info.Mode().IsRegular() {
		var file *os.File
		file, err = ex.folder.Open(name)
		if err == nil {
			same, err = value.equals(io.NewSectionReader(file, 0, info.Size()))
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
