package disk

import (
	"cmp"
	"context"
	"errors"
	"io/fs"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// Usage returns the disk space of each class, and that of the whole store. Both include folders,
// and files that are not the store's. It follows only the links that are classes.
func (d *Dir) Usage(ctx context.Context) (classes map[string]int64, total int64, err error) {
	names, err := d.Classes()
	if err != nil {
		return nil, 0, err
	}
	classes, counted := map[string]int64{}, map[string]bool{}
	for _, class := range names {
		path := d.FolderPath(Folder{Class: class})
		if classes[class], err = d.usageOf(ctx, path, nil); err != nil {
			return nil, 0, err
		}
		total += classes[class]
		counted[path] = true
	}
	rest, err := d.usageOf(ctx, d.Root, counted)
	return classes, total + rest, err
}

// usageOf measures a folder and all that is below it, but for some paths directly in it.
func (d *Dir) usageOf(ctx context.Context, dir string, skip map[string]bool) (size int64, err error) {
	var names []string
	own, err := d.FS.Stat(dir)
	if err == nil {
		err = d.FS.List(dir, func(name string, _ vfs.Kind) { names = append(names, name) })
	}
	if err != nil {
		return 0, vfs.Ignore(err, fs.ErrNotExist)
	}
	size = own.Allocated
	seen := map[vfs.ID]bool{} // a large value has two names in its folder until the checkpoint
	for _, name := range names {
		path := vfs.Join(dir, name)
		if skip[path] || name == "lost+found" { // only root may look into that
			continue
		}
		info, err := d.FS.Lstat(path)
		var below int64
		if err == nil && info.Kind == vfs.Dir {
			below, err = d.usageOf(ctx, path, nil)
		} else if err == nil && !seen[info.ID] {
			below = cmp.Or(info.Allocated, info.Size)
			seen[info.ID] = info.ID != vfs.ID{}
		}
		if err := errors.Join(vfs.Ignore(err, fs.ErrNotExist), ctx.Err()); err != nil {
			return 0, err
		}
		size += below
	}
	return size, nil
}
