package vfs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"sync"
	"syscall"
)

// Ignore returns err, or nil if it matches harmless.
func Ignore(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}

// Join is [filepath.Join] for a clean folder and a clean name, without its cost.
func Join(dir, name string) string { return dir + string(filepath.Separator) + name }

// Source is the part of a [File] that reading takes.
type Source interface {
	io.ReaderAt
	io.Closer
	Stat() (Info, error)
}

// ReadAll returns the content of an open file, and describes the file.
func ReadAll(f Source) ([]byte, Info, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, info, err
	}
	data, err := ReadSized(f, info.Size)
	return data, info, err
}

// ReadSized returns the first size bytes of a file, or as many as it has.
func ReadSized(f io.ReaderAt, size int64) ([]byte, error) {
	if size > math.MaxInt/2 {
		return nil, fmt.Errorf("a file of %d bytes does not fit in memory: read it as a stream", size)
	}
	data := make([]byte, size)
	n, err := f.ReadAt(data, 0)
	return data[:n], Ignore(err, io.EOF)
}

// ReadFile returns the content of a file.
func ReadFile(fsys FS, path string) ([]byte, error) {
	f, err := fsys.Open(path)
	if err != nil {
		return nil, err
	}
	data, _, err := ReadAll(f)
	return data, errors.Join(err, f.Close())
}

// Touch makes an empty file unless the name is taken.
func Touch(fsys FS, path string, p Perm) error {
	f, err := fsys.Create(path, p)
	if err != nil {
		return Ignore(err, fs.ErrExist)
	}
	return f.Close()
}

// ReplaceFile gives path new content, atomically. The content is durable when
// it returns, the name once its folder is flushed. Callers for one path must
// exclude each other.
func ReplaceFile(fsys FS, path string, data []byte, p Perm) error {
	return replace(fsys, path, p, func(f File) (int, error) { return f.WriteAt(data, 0) })
}

// ReplaceWithZeros is [ReplaceFile] with the content of [File.Zero].
func ReplaceWithZeros(fsys FS, path string, size int, p Perm) error {
	return replace(fsys, path, p, func(f File) (int, error) { return f.Zero(0, size) })
}

func replace(fsys FS, path string, p Perm, write func(File) (int, error)) error {
	temp := path + ".new"
	if err := Ignore(fsys.Remove(temp), fs.ErrNotExist); err != nil {
		return err
	}
	f, err := fsys.Create(temp, p)
	if err != nil {
		return err
	}
	_, err = write(f)
	if err == nil {
		err = f.Sync()
	}
	if err := errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, fsys.Remove(temp))
	}
	return fsys.Replace(temp, path)
}

// MkdirAll makes a folder and any missing parents, and makes each durable.
func MkdirAll(fsys FS, dir string, p Perm) error {
	_, err := fsys.Stat(dir)
	parent := filepath.Dir(dir)
	if !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := MkdirAll(fsys, parent, p); err != nil {
		return err
	}
	if err := Ignore(fsys.Mkdir(dir, p), fs.ErrExist); err != nil {
		return err
	}
	return fsys.SyncDir(parent)
}

// PermOf returns the access for new things below dir: its mode and, when root
// makes them, its owner.
func PermOf(fsys FS, dir string) (Perm, error) {
	info, err := fsys.Stat(dir)
	return Perm{
		Mode:  info.Mode | 0o700,
		Chown: os.Geteuid() == 0 && (info.UID != 0 || info.GID != 0),
		UID:   info.UID, GID: info.GID,
	}, err
}

// Fill writes all of r to f, from its start, unless ctx ends first.
func Fill(ctx context.Context, f io.WriterAt, r io.Reader) (int64, error) {
	buf := copyBuffers.Get().(*[256 << 10]byte)
	defer copyBuffers.Put(buf)
	if _, inMemory := r.(*bytes.Reader); !inMemory {
		r = struct{ io.Reader }{r} // or its WriteTo would use a small buffer of its own
	}
	return io.CopyBuffer(&filler{ctx: ctx, file: f}, r, buf[:])
}

var copyBuffers = sync.Pool{New: func() any { return new([256 << 10]byte) }}

type filler struct {
	ctx  context.Context
	file io.WriterAt
	at   int64
}

func (w *filler) Write(p []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := w.file.WriteAt(p, w.at)
	w.at += int64(n)
	return n, err
}

// IsRefusal reports whether err says that something may not be done there at
// all, rather than that it was tried and failed.
func IsRefusal(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, errors.ErrUnsupported) ||
		errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.EINVAL)
}

// RemoveTree removes a folder and all below it.
func RemoveTree(fsys FS, dir string) error {
	kinds := map[string]Kind{}
	err := fsys.List(dir, func(name string, kind Kind) { kinds[Join(dir, name)] = kind })
	for path, kind := range kinds {
		if err == nil && kind == Dir {
			err = RemoveTree(fsys, path)
		} else if err == nil {
			err = fsys.Remove(path)
		}
	}
	if err != nil {
		return err
	}
	return fsys.RemoveDir(dir)
}
