package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// foreignFile is something under a class that is not the store's.
type foreignFile struct {
	name string // relative to the store
	info vfs.Info
}

func (b *backup) listForeign(ctx context.Context) (files []foreignFile, err error) {
	d := b.store.Dir
	err = d.Walk(disk.Folder{}, func(f disk.Folder, entries []disk.Entry) error {
		if err := ctx.Err(); err != nil || f.Class == "" {
			return err
		}
		return d.ForeignFiles(f, entries, func(path string, info vfs.Info) error {
			name, err := filepath.Rel(d.Root, path)
			files = append(files, foreignFile{name, info})
			return err
		})
	})
	return files, err
}

// copyForeign copies files durably.
func (b *backup) copyForeign(ctx context.Context, files []foreignFile) error {
	t, folders := b.target, map[string]bool{}
	for _, file := range files {
		folder := filepath.Dir(vfs.Join(t.Root, file.name))
		folders[folder] = true
		err := errors.Join(ctx.Err(), vfs.MkdirAll(t.FS, folder, t.Perm))
		if err == nil && file.info.Kind == vfs.Regular {
			err = b.copyForeignFile(ctx, file.name)
		} else if err == nil {
			err = b.copySymlink(file.name)
		}
		if err != nil {
			return err
		}
	}
	for folder := range folders {
		if err := t.FlushPath(folder); err != nil {
			return err
		}
	}
	return nil
}

func (b *backup) copyForeignFile(ctx context.Context, name string) error {
	source, err := b.store.Dir.FS.Open(vfs.Join(b.store.Dir.Root, name))
	if err != nil {
		return vfs.Ignore(err, fs.ErrNotExist) // removed meanwhile
	}
	defer source.Close() //nolint:errcheck // it is only read
	return b.copyFile(ctx, name, source, disk.Version{})
}

// copySymlink copies the link itself, not what it leads to.
func (b *backup) copySymlink(name string) error {
	path := vfs.Join(b.store.Dir.Root, name)
	to, err := os.Readlink(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return fmt.Errorf("%s cannot be copied, as it is no file, folder or readable link; move it out of the store: %w", path, err)
	}
	b.copied.Files++
	return os.Symlink(to, vfs.Join(b.target.Root, name))
}
