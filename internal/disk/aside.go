package disk

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"path/filepath"
	"strconv"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// AsideFolder lies in the [MetaFolder], and keeps files taken out of the store
// that a person may want. Below it come a number, which keeps files of one
// name apart, and then the file's old path.
const AsideFolder = "aside"

// MoveAside takes a file out of the store, durably, and returns its new path.
// It copies, since a class may lie on another disk.
func (d *Dir) MoveAside(path string) (string, error) {
	inStore, err := filepath.Rel(d.Root, path)
	if err != nil {
		return "", err
	}
	for n := 1; ; n++ {
		aside := filepath.Join(d.Meta(AsideFolder), strconv.Itoa(n), inStore)
		switch err := d.WithReserve(func() error { return d.copyDurably(path, aside) }); {
		case err == nil:
			return aside, d.FS.Remove(path)
		case !errors.Is(err, fs.ErrExist):
			return "", err
		}
	}
}

func (d *Dir) copyDurably(from, to string) (err error) {
	source, err := d.FS.Open(from)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, source.Close()) }()
	if err := vfs.MkdirAll(d.FS, filepath.Dir(to), d.Perm); err != nil {
		return err
	}
	target, err := d.FS.Create(to, d.Perm)
	if err != nil {
		return err
	}
	if _, err = vfs.Fill(context.Background(), target, io.NewSectionReader(source, 0, math.MaxInt64)); err == nil {
		err = target.Sync()
	}
	if err := errors.Join(err, target.Close()); err != nil {
		return errors.Join(err, d.FS.Remove(to))
	}
	return d.FlushPath(filepath.Dir(to))
}

// PurgeAside durably removes the versions of some keys that were moved aside.
func (d *Dir) PurgeAside(covers func(Key) bool) error {
	var roots []string
	err := d.FS.List(d.Meta(AsideFolder), func(name string, kind vfs.Kind) {
		if kind == vfs.Dir {
			roots = append(roots, vfs.Join(d.Meta(AsideFolder), name))
		}
	})
	for _, root := range roots {
		aside := At(root)
		err = errors.Join(err, aside.Walk(Folder{}, func(f Folder, entries []Entry) (err error) {
			for _, e := range entries {
				if e.Role == VersionFile && covers(f.Key(e.Segment)) {
					err = errors.Join(err, d.FS.Remove(aside.In(f, e.Name)), d.FS.SyncDir(aside.FolderPath(f)))
				}
			}
			return err
		}))
	}
	return vfs.Ignore(err, fs.ErrNotExist)
}
