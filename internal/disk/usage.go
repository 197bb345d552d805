package disk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"

	"github.com/fsjournal/fsjournal/internal/diskmap"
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
	var names, files diskmap.Map
	defer names.Close()
	defer files.Close()
	var putErr error
	own, err := d.FS.Stat(dir)
	if err == nil {
		err = d.FS.List(dir, func(name string, _ vfs.Kind) { putErr = cmp.Or(putErr, names.Put(name, "")) })
	}
	if err != nil || putErr != nil {
		return 0, cmp.Or(putErr, vfs.Ignore(err, fs.ErrNotExist))
	}
	size = own.Allocated
	err = names.Each(func(name, _ string) error {
		path := vfs.Join(dir, name)
		if skip[path] || name == "lost+found" { // only root may look into that
			return nil
		}
		info, err := d.FS.Lstat(path)
		below := cmp.Or(info.Allocated, info.Size)
		switch {
		case err != nil:
			below = 0
		case info.Kind == vfs.Dir:
			below, err = d.usageOf(ctx, path, nil)
		case info.ID != vfs.ID{}: // a large value has two names in its folder until the checkpoint
			below, err = 0, files.Put(fmt.Sprint(info.ID), strconv.FormatInt(below, 10))
		}
		size += below
		return errors.Join(vfs.Ignore(err, fs.ErrNotExist), ctx.Err())
	})
	if err != nil {
		return 0, err
	}
	err = files.Each(func(_, text string) error {
		fileSize, err := strconv.ParseInt(text, 10, 64)
		size += fileSize
		return err
	})
	return size, err
}
