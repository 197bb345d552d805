package store

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"sync"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// File is an open version. It holds the file's shared lock until it or the store is closed.
type File struct {
	disk.Version
	Info vfs.Info // as it was when opened

	store  *Store
	mu     sync.RWMutex
	source vfs.Source // nil once closed
}

// OpenFile opens a key's value, or fails with a [NotFoundError].
func (s *Store) OpenFile(ctx context.Context, k disk.Key) (f *File, err error) {
	err = s.WhileOpen(ctx, func() error {
		return s.withNewest(ctx, k, func(found catalog.Found) (err error) {
			f, err = s.openVersion(found.Version)
			return err
		})
	})
	return f, err
}

// OpenListed opens a version that a [Listing] has, if its file is still there.
func (s *Store) OpenListed(ctx context.Context, v disk.Version) (f *File, err error) {
	err = s.WhileOpen(ctx, func() error {
		if live, err := s.Live(v); !live {
			return cmp.Or[error](err, &NotFoundError{Class: v.Class, Key: v.Name})
		}
		f, err = s.openVersion(v)
		return err
	})
	return f, err
}

func (s *Store) openVersion(v disk.Version) (*File, error) {
	source, err := s.Catalog.Open(v)
	if err != nil {
		return nil, err
	}
	info, err := source.Stat()
	if err != nil {
		return nil, errors.Join(err, source.Close())
	}
	f := &File{Version: v, Info: info, store: s, source: source}
	s.handles.Store(f, nil)
	return f, nil
}

// Reader returns a new reader of the whole value.
func (f *File) Reader() *io.SectionReader { return io.NewSectionReader(f, 0, f.Info.Size) }

// ReadAt implements [io.ReaderAt].
func (f *File) ReadAt(p []byte, off int64) (int, error) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if f.source == nil {
		return 0, fs.ErrClosed
	}
	return f.source.ReadAt(p, off)
}

// Close releases the version. Calling it again does nothing.
func (f *File) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	source := f.source
	if source == nil {
		return nil
	}
	f.source = nil
	f.store.handles.Delete(f)
	return source.Close()
}

// Stat describes a version's file, or fails with [ErrCollected].
func (s *Store) Stat(ctx context.Context, v disk.Version) (info vfs.Info, err error) {
	err = s.WhileOpen(ctx, func() (err error) {
		info, err = s.Catalog.Stat(v)
		return missingIsCollected(v.Key, err)
	})
	return info, err
}

func missingIsCollected(k disk.Key, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return KeyError(k, ErrCollected)
	}
	return err
}

// MakeFile makes the deferred files now if a version is among them. A failure is left to the next round, which reports it.
func (s *Store) MakeFile(v disk.Version) {
	_ = s.WhileOpenWritable(context.Background(), func(ctx context.Context) error {
		if _, pending, err := s.Log.Pending(v); !pending {
			return err
		}
		return s.Log.TryMakeFiles(ctx)
	})
}
