package persist

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/internal/transfer"
	"github.com/fsjournal/fsjournal/keys"
)

// OwnValueFile is the name under which [DB.FS] and [DB.Export] show the value of a
// key that is also a folder: "a" is then "a/.value", unless that is a key itself.
const OwnValueFile = transfer.OwnValueFile

// FS returns a live, read-only view of a class, with each key a file, for
// [net/http.FileServerFS], templates and the like. Its files can seek.
//
// A key that is also a folder is a directory that holds [OwnValueFile]. Keys that
// are no valid path, such as "a//b" and "../x", are left out.
func (db *DB) FS(class string) fs.FS { return classFS{db, class} }

type classFS struct {
	db    *DB
	class string
}

func (c classFS) Open(name string) (fs.File, error) {
	file, err := c.open(context.Background(), name)
	if isAbsent(err) {
		err = fs.ErrNotExist
	}
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return file, nil
}

// isAbsent reports whether err says that a key has no value, or that no key can
// have that name. A class that is not valid is a mistake, not absence.
func isAbsent(err error) bool {
	invalid, ok := errors.AsType[*keys.Error](err)
	return errors.Is(err, ErrNotFound) || ok && invalid.Part == "key"
}

func (c classFS) open(ctx context.Context, name string) (fs.File, error) {
	if !fs.ValidPath(name) {
		return nil, fs.ErrInvalid
	}
	if name == "." {
		return &directory{fsys: c, name: name}, nil
	}
	if isFolder, err := c.db.anyUnder(ctx, c.class, name+"/"); err != nil {
		return nil, err
	} else if isFolder {
		return &directory{fsys: c, name: name}, nil
	}
	stream, err := c.db.Open(ctx, c.class, name)
	if key, own := strings.CutSuffix(name, "/"+OwnValueFile); own && isAbsent(err) {
		if isFolder, folderErr := c.db.anyUnder(ctx, c.class, key+"/"); folderErr != nil {
			return nil, folderErr
		} else if isFolder {
			stream, err = c.db.Open(ctx, c.class, key)
		}
	}
	if err != nil {
		return nil, err
	}
	stream.info.name = path.Base(name)
	return stream, nil
}

// directory is an open folder of keys.
type directory struct {
	fsys    classFS
	name    string
	listed  bool
	entries []fs.DirEntry
}

func (d *directory) Close() error { return nil }

func (d *directory) Stat() (fs.FileInfo, error) {
	return fileInfo{path.Base(d.name), 0, fs.ModeDir | 0o555, time.Time{}}, nil
}

func (d *directory) Read([]byte) (int, error) {
	return 0, &fs.PathError{Op: "read", Path: d.name, Err: errors.New("is a directory")}
}

func (d *directory) ReadDir(n int) ([]fs.DirEntry, error) {
	if !d.listed {
		if err := d.list(context.Background()); err != nil {
			return nil, &fs.PathError{Op: "readdir", Path: d.name, Err: err}
		}
		d.listed = true
	}
	if n > 0 && len(d.entries) == 0 {
		return nil, io.EOF
	}
	if n <= 0 || n > len(d.entries) {
		n = len(d.entries)
	}
	entries := d.entries[:n:n]
	d.entries = d.entries[n:]
	return entries, nil
}

func (d *directory) list(ctx context.Context) error {
	folder, isDir := "", map[string]bool{}
	if d.name != "." {
		folder = d.name
		if stream, err := d.fsys.db.Open(ctx, d.fsys.class, folder); err == nil {
			isDir[OwnValueFile] = false
			_ = stream.Close() // it was not even read
		} else if !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	for child, err := range d.fsys.db.Children(ctx, d.fsys.class, folder) {
		if err != nil {
			return err
		}
		if child.Name != "." && fs.ValidPath(child.Name) {
			isDir[child.Name] = isDir[child.Name] || child.Folder
		}
	}
	for _, name := range slices.Sorted(maps.Keys(isDir)) {
		d.entries = append(d.entries, dirEntry{d.fsys, path.Join(d.name, name), isDir[name]})
	}
	return nil
}

type dirEntry struct {
	fsys  classFS
	path  string
	isDir bool
}

func (e dirEntry) Name() string               { return path.Base(e.path) }
func (e dirEntry) IsDir() bool                { return e.isDir }
func (e dirEntry) Info() (fs.FileInfo, error) { return fs.Stat(e.fsys, e.path) }

func (e dirEntry) Type() fs.FileMode {
	if e.isDir {
		return fs.ModeDir
	}
	return 0
}
