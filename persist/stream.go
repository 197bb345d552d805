package persist

import (
	"context"
	"io"
	"io/fs"
	"time"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
)

// Stream reads one version, of any size. It holds the file's shared lock, so GC
// leaves that version alone, and [DB.Purge] waits, until it is closed.
// To write a stream, pass an [io.Reader] to [DB.Store].
type Stream struct {
	Version
	db      *DB
	file    *store.File
	section *io.SectionReader
	info    fileInfo
}

// Open opens a key's value as a stream, or fails with a [NotFoundError].
func (db *DB) Open(ctx context.Context, class, key string) (*Stream, error) {
	k, err := validKey(class, key)
	if err != nil {
		return nil, err
	}
	return db.stream(db.store.OpenFile(ctx, k))
}

// OpenAt is [DB.GetAt] as a stream.
func (db *DB) OpenAt(ctx context.Context, class, key string, t time.Time) (*Stream, error) {
	k, err := validKey(class, key)
	if err != nil {
		return nil, err
	}
	return db.stream(db.store.OpenFileAt(ctx, k, store.Nanos(t)))
}

func (db *DB) stream(f *store.File, err error) (*Stream, error) {
	if err != nil {
		return nil, err
	}
	return &Stream{editedVersion(f.Version, db.store.Dir.EditedAt(f.Version, f.Info)), db, f, f.Reader(), infoOf(f.Version, f.Info)}, nil
}

// Read implements [io.Reader].
func (s *Stream) Read(p []byte) (int, error) { return s.section.Read(p) }

// ReadAt implements [io.ReaderAt]. It is safe for concurrent use.
func (s *Stream) ReadAt(p []byte, off int64) (int, error) { return s.section.ReadAt(p, off) }

// Seek implements [io.Seeker].
func (s *Stream) Seek(offset int64, whence int) (int64, error) { return s.section.Seek(offset, whence) }

// Stat describes the file as it was when opened, under its key's last segment.
func (s *Stream) Stat() (fs.FileInfo, error) { return s.info, nil }

// Object reads the whole value, wherever the stream stands.
func (s *Stream) Object() (Object, error) {
	data, err := vfs.ReadSized(s.file, s.file.Info.Size)
	if err != nil {
		return Object{}, err
	}
	return s.db.object(store.Value{Version: s.file.Version, Content: catalog.Content{Data: data, Edited: s.db.store.Dir.EditedAt(s.file.Version, s.file.Info)}}), nil
}

// Close releases the version. Calling it again does nothing.
func (s *Stream) Close() error { return s.file.Close() }

// Path returns the path of a version's file, or "" if v can name none. A writable store first makes
// a [Deferred] file that is still to come, unless a newer version has taken its place or the disk is full.
func (db *DB) Path(v Version) string {
	if checkVersion(v) != nil {
		return ""
	}
	db.store.MakeFile(v.file())
	return db.store.Dir.Path(v.file())
}

func checkVersion(v Version) error {
	k, err := validKey(v.Class, v.Key)
	if err == nil && k.Name != v.Key {
		err = &keys.Error{Part: "key", Value: v.Key, Reason: "no version has it"}
	}
	if err == nil && !v.Deleted() {
		err = keys.CheckExt(v.Ext)
	}
	return err
}

// Stat describes a version's file, or fails with [ErrCollected]. The store sets
// its modification time to the version's, so another shows a change by hand.
func (db *DB) Stat(ctx context.Context, v Version) (fs.FileInfo, error) {
	if err := checkVersion(v); err != nil {
		return nil, err
	}
	info, err := db.store.Stat(ctx, v.file())
	if err != nil {
		return nil, err
	}
	return infoOf(v.file(), info), nil
}

// fileInfo describes a value or a folder of keys.
type fileInfo struct {
	name     string
	size     int64
	mode     fs.FileMode
	modified time.Time
}

func infoOf(v disk.Version, info vfs.Info) fileInfo {
	return fileInfo{v.Leaf(), info.Size, 0o444, time.Unix(0, info.ModTime).UTC()}
}

func (i fileInfo) Name() string       { return i.name }
func (i fileInfo) Size() int64        { return i.size }
func (i fileInfo) Mode() fs.FileMode  { return i.mode }
func (i fileInfo) ModTime() time.Time { return i.modified }
func (i fileInfo) IsDir() bool        { return i.mode.IsDir() }
func (i fileInfo) Sys() any           { return nil }
