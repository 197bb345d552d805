package disk

import (
	"errors"
	"io/fs"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// ForeignFiles calls visit for all that is not the store's among a folder's entries,
// as [Dir.WalkFiles] does. That includes a file such as "Cargo.lock", which has a
// lock file's name but is not empty.
func (d *Dir) ForeignFiles(f Folder, entries []Entry, visit func(path string, info vfs.Info) error) error {
	for _, e := range entries {
		if e.Role != Foreign && e.Role != LockFile {
			continue
		}
		err := d.WalkFiles(d.In(f, e.Name), func(path string, info vfs.Info) error {
			if e.Role == LockFile && info.Size == 0 {
				return nil
			}
			return visit(path, info)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// WalkFiles calls visit for everything but folders at or below a path. It follows
// no link, and passes over what is removed meanwhile.
func (d *Dir) WalkFiles(path string, visit func(path string, info vfs.Info) error) error {
	info, err := d.FS.Lstat(path)
	if err != nil {
		return vfs.Ignore(err, fs.ErrNotExist)
	}
	if info.Kind != vfs.Dir {
		return visit(path, info)
	}
	var below []string
	err = d.FS.List(path, func(name string, _ vfs.Kind) { below = append(below, vfs.Join(path, name)) })
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for i := 0; i < len(below) && err == nil; i++ {
		err = d.WalkFiles(below[i], visit)
	}
	return err
}
