package disk

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"path/filepath"
	"strconv"
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// AsideFolder lies in the [MetaFolder], and keeps files taken out of the store
// that a person may want. Below it come a number, which keeps files of one
// name apart, and then the file's old path.
const AsideFolder = "aside"

// ErrChanged means that a file was written to while it was being moved aside, and
// so has stayed where it was.
var ErrChanged = errors.New("it changed while it was being moved aside")

// MoveAside durably takes a file out of the store, and returns its new path. The file
// is durable there before it loses its old name. It is copied, since a class may lie
// on another disk.
func (d *Dir) MoveAside(path string) (aside string, err error) {
	err = d.WithReserve(func() (err error) {
		aside, err = d.MoveAsideIfRoom(path)
		return err
	})
	if err != nil {
		return aside, err
	}
	// GC may have removed the folder, once it was empty.
	return aside, vfs.Ignore(d.FS.SyncDir(filepath.Dir(path)), fs.ErrNotExist)
}

// MoveAsideIfRoom is [Dir.MoveAside] that leaves the reserve to more urgent work. A
// power cut may bring the original back.
func (d *Dir) MoveAsideIfRoom(path string) (string, error) {
	var copied vfs.Info
	aside, err := d.makeAside(path, func(aside string) (err error) {
		copied, err = d.copyDurably(path, aside)
		return err
	})
	if err != nil {
		return "", err
	}
	return aside, d.removeOriginal(path, aside, copied)
}

// keepAside durably puts a file aside that is about to be replaced. It prefers a
// link, which also keeps a file that cannot be read.
func (d *Dir) keepAside(path string) (string, error) {
	return d.makeAside(path, func(aside string) error {
		if err := vfs.MkdirAll(d.FS, filepath.Dir(aside), d.Perm); err != nil {
			return err
		}
		err := d.FS.Link(path, aside)
		if err == nil {
			return d.FlushPath(filepath.Dir(aside))
		}
		if errors.Is(err, errors.ErrUnsupported) {
			_, err = d.copyDurably(path, aside)
		}
		return err
	})
}

// makeAside calls create with each path that a file may have aside, until one is free.
func (d *Dir) makeAside(path string, create func(aside string) error) (string, error) {
	inStore, err := filepath.Rel(d.Root, path)
	if err != nil {
		return "", err
	}
	for n := 1; ; n++ {
		aside := filepath.Join(d.Meta(AsideFolder), strconv.Itoa(n), inStore)
		if err := create(aside); !errors.Is(err, fs.ErrExist) {
			return aside, err
		}
	}
}

// removeOriginal removes a file if it still is as it was copied. If that is not
// allowed, the copy goes, so that repeated attempts do not pile up.
func (d *Dir) removeOriginal(path, aside string, copied vfs.Info) error {
	now, err := d.FS.Lstat(path)
	if err != nil {
		return vfs.Ignore(err, fs.ErrNotExist)
	}
	if now.ID != copied.ID || !now.SameContent(copied) {
		return &fs.PathError{Op: "move", Path: path, Err: ErrChanged} // the copy holds what the change replaced
	}
	err = vfs.Ignore(d.FS.Remove(path), fs.ErrNotExist)
	if vfs.IsRefusal(err) {
		return errors.Join(err, d.FS.Remove(aside))
	}
	return err
}

// copyDurably describes the source as it was before the copy.
func (d *Dir) copyDurably(from, to string) (info vfs.Info, err error) {
	source, err := d.FS.Open(from)
	if err != nil {
		return info, err
	}
	defer func() { err = errors.Join(err, source.Close()) }()
	if info, err = source.Stat(); err != nil {
		return info, err
	}
	if err := vfs.MkdirAll(d.FS, filepath.Dir(to), d.Perm); err != nil {
		return info, err
	}
	target, err := d.FS.Create(to, d.Perm)
	if err != nil {
		return info, err
	}
	_, err = vfs.Fill(context.Background(), target, io.NewSectionReader(source, 0, math.MaxInt64))
	if err == nil {
		_ = target.SetModTime(time.Unix(0, info.ModTime)) // it only helps a person to recognise the file
		err = target.Sync()
	}
	err = errors.Join(err, target.Close())
	if err == nil {
		err = d.FlushPath(filepath.Dir(to))
	}
	if err != nil {
		return info, errors.Join(err, d.FS.Remove(to))
	}
	return info, nil
}

// WalkAside is [Dir.Walk] over what was moved aside from a class. Each numbered
// folder is laid out like a store, and is given to visit as one.
func (d *Dir) WalkAside(class string, visit func(aside *Dir, f Folder, entries []Entry) error) error {
	var roots []string
	err := vfs.Ignore(d.FS.List(d.Meta(AsideFolder), func(name string, kind vfs.Kind) {
		if kind == vfs.Dir {
			roots = append(roots, vfs.Join(d.Meta(AsideFolder), name))
		}
	}), fs.ErrNotExist)
	for _, root := range roots {
		aside := At(root)
		err = errors.Join(err, aside.Walk(Folder{Class: class}, func(f Folder, entries []Entry) error { return visit(aside, f, entries) }))
	}
	return err
}

// PurgeAside durably removes the versions of some keys that were moved aside, and
// the folders that this leaves empty, whose names are parts of the keys.
func (d *Dir) PurgeAside(class string, covers func(Key) bool) error {
	return d.WalkAside(class, func(aside *Dir, f Folder, entries []Entry) error {
		for _, e := range entries {
			if e.Role == VersionFile && covers(f.Key(e.Segment)) {
				if err := vfs.Ignore(d.FS.Remove(aside.In(f, e.Name)), fs.ErrNotExist); err != nil {
					return err
				}
			}
		}
		// Also if nothing was removed: an earlier purge may have been killed before this.
		if err := vfs.Ignore(d.FS.SyncDir(aside.FolderPath(f)), fs.ErrNotExist); err != nil {
			return err
		}
		return aside.Prune(f)
	})
}
