package disk

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// guardedFS is the file system as a [Dir] uses it, with two rules that no caller
// can then forget. A Dir that has failed changes nothing. And a path in a class is
// reported absent only if the class can be reached.
type guardedFS struct {
	vfs.FS
	dir *Dir
}

// confirm passes an error on, unless it takes an unreachable path for an absent one.
func (g guardedFS) confirm(path string, err error) error {
	if err == nil || !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	inStore, ok := strings.CutPrefix(path, g.dir.Root+string(filepath.Separator))
	class, _, _ := strings.Cut(inStore, string(filepath.Separator))
	if !ok || class == MetaFolder {
		return err
	}
	return cmp.Or(g.dir.checkReachable(vfs.Join(g.dir.Root, class)), err)
}

func (g guardedFS) Open(path string) (vfs.File, error) {
	f, err := g.FS.Open(path)
	return f, g.confirm(path, err)
}

func (g guardedFS) Stat(path string) (vfs.Info, error) {
	info, err := g.FS.Stat(path)
	return info, g.confirm(path, err)
}

func (g guardedFS) Lstat(path string) (vfs.Info, error) {
	info, err := g.FS.Lstat(path)
	return info, g.confirm(path, err)
}

func (g guardedFS) List(dir string, each func(string, vfs.Kind)) error {
	return g.confirm(dir, g.FS.List(dir, each))
}

func (g guardedFS) SyncFile(path string) error { return g.confirm(path, g.FS.SyncFile(path)) }
func (g guardedFS) SyncDir(path string) error  { return g.confirm(path, g.FS.SyncDir(path)) }

func (g guardedFS) change(path string, call func() error) error {
	if err := g.dir.Err(); err != nil {
		return err
	}
	return g.confirm(path, call())
}

func (g guardedFS) openWritable(path string, open func() (vfs.File, error)) (vfs.File, error) {
	if err := g.dir.Err(); err != nil {
		return nil, err
	}
	f, err := open()
	if err != nil {
		return nil, g.confirm(path, err)
	}
	return guardedFile{f, g.dir}, nil
}

func (g guardedFS) OpenRW(path string) (vfs.File, error) {
	return g.openWritable(path, func() (vfs.File, error) { return g.FS.OpenRW(path) })
}

func (g guardedFS) Create(path string, p vfs.Perm) (vfs.File, error) {
	return g.openWritable(path, func() (vfs.File, error) { return g.FS.Create(path, p) })
}

func (g guardedFS) CreateNameless(dir string, p vfs.Perm) (vfs.File, error) {
	return g.openWritable(dir, func() (vfs.File, error) { return g.FS.CreateNameless(dir, p) })
}

func (g guardedFS) Link(from, to string) error {
	return g.change(to, func() error { return g.FS.Link(from, to) })
}

func (g guardedFS) Rename(from, to string) error {
	return g.change(to, func() error { return g.FS.Rename(from, to) })
}

func (g guardedFS) Replace(from, to string) error {
	return g.change(to, func() error { return g.FS.Replace(from, to) })
}

func (g guardedFS) SetModTime(path string, t time.Time) error {
	return g.change(path, func() error { return g.FS.SetModTime(path, t) })
}

func (g guardedFS) Remove(path string) error {
	return g.change(path, func() error { return g.FS.Remove(path) })
}

func (g guardedFS) Mkdir(path string, p vfs.Perm) error {
	return g.change(path, func() error { return g.FS.Mkdir(path, p) })
}

func (g guardedFS) RemoveDir(path string) error {
	return g.change(path, func() error { return g.FS.RemoveDir(path) })
}

// guardedFile is a file that a [guardedFS] has opened for writing.
type guardedFile struct {
	vfs.File
	dir *Dir
}

func (f guardedFile) WriteAt(p []byte, off int64) (int, error) {
	if err := f.dir.Err(); err != nil {
		return 0, err
	}
	return f.File.WriteAt(p, off)
}

func (f guardedFile) Zero(off int64, size int) (int, error) {
	if err := f.dir.Err(); err != nil {
		return 0, err
	}
	return f.File.Zero(off, size)
}

func (f guardedFile) Truncate(size int64) error {
	if err := f.dir.Err(); err != nil {
		return err
	}
	return f.File.Truncate(size)
}

func (f guardedFile) SetAttr(value []byte) error {
	if err := f.dir.Err(); err != nil {
		return err
	}
	return f.File.SetAttr(value)
}

func (f guardedFile) Link(path string) error {
	if err := f.dir.Err(); err != nil {
		return err
	}
	return f.File.Link(path)
}
