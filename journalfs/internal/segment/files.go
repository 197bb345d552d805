package segment

import (
	"context"
	"sync"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
)

const (
	keepOpenFor  = 100 * time.Millisecond
	maxOpenFiles = 512
)

// fingerprint changes whenever a file changes, even by hand.
type fingerprint struct {
	version, size, modTime int64
}

// untouchedSince reports whether a file still has a modification time. Zero stands for the one that the store
// gave it.
func (s fingerprint) untouchedSince(modTime int64) bool {
	if modTime != 0 {
		return s.modTime == modTime
	}
	return disk.Version{Time: s.version}.Untouched(vfs.Info{ModTime: s.modTime})
}

// filePool keeps files open between reads, since opening one costs more than reading a line. It closes them
// after keepOpenFor, because an open file delays GC and erasure in every process and hides edits by hand.
type filePool struct {
	db    *persist.DB
	class string

	mu     sync.Mutex
	kept   map[string]*openFile
	timer  *time.Timer
	closed bool
}

type openFile struct {
	stream      *persist.Stream
	fingerprint fingerprint
	users       int // the pool counts as one
}

// acquire returns a key's newest file, which the caller must release.
func (o *filePool) acquire(key string) (*openFile, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return nil, persist.ErrClosed
	}
	if o.kept[key] == nil {
		if err := o.open(key); err != nil {
			return nil, err
		}
	}
	f := o.kept[key]
	f.users++
	return f, nil
}

func (o *filePool) open(key string) error {
	if len(o.kept) >= min(vfs.DescriptorShare(), maxOpenFiles) {
		for other := range o.kept { // any one will do
			o.drop(other)
			break
		}
	}
	// The stream serves later callers too, so no one caller's context governs it.
	stream, err := o.db.Open(context.Background(), o.class, key)
	if err != nil {
		return err
	}
	info, err := stream.Stat()
	if err != nil {
		_ = stream.Close() // it was only read
		return err
	}
	if o.timer == nil {
		o.kept, o.timer = map[string]*openFile{}, time.AfterFunc(keepOpenFor, o.closeAll)
	}
	o.kept[key] = &openFile{stream, fingerprint{stream.Time.UnixNano(), info.Size(), info.ModTime().UnixNano()}, 1}
	return nil
}

func (o *filePool) release(f *openFile) {
	o.mu.Lock()
	defer o.mu.Unlock()
	f.unref()
}

func (f *openFile) unref() {
	f.users--
	if f.users == 0 {
		_ = f.stream.Close() // it was only read
	}
}

func (o *filePool) drop(key string) {
	o.kept[key].unref()
	delete(o.kept, key)
}

// closeAll closes every file as soon as it is not being read.
func (o *filePool) closeAll() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for key := range o.kept {
		o.drop(key)
	}
	if o.timer != nil {
		o.timer.Stop()
		o.timer = nil
	}
}

func (o *filePool) close() {
	o.mu.Lock()
	o.closed = true
	o.mu.Unlock()
	o.closeAll()
}

// stat returns the version and fingerprint of a key's newest file.
func (o *filePool) stat(key string) (persist.Version, fingerprint, error) {
	f, err := o.acquire(key)
	if err != nil {
		return persist.Version{}, fingerprint{}, err
	}
	defer o.release(f)
	return f.stream.Version, f.fingerprint, nil
}

// checkedFile reads a key's file, and fails once its fingerprint has changed.
type checkedFile struct {
	files       *filePool
	key         string
	fingerprint fingerprint
	changed     error // returned once the file has changed
}

func (s *checkedFile) ReadAt(p []byte, offset int64) (int, error) {
	f, err := s.files.acquire(s.key)
	if isNotFound(err) {
		return 0, s.changed
	}
	if err != nil {
		return 0, err
	}
	defer s.files.release(f)
	if f.fingerprint != s.fingerprint {
		return 0, s.changed
	}
	return f.stream.ReadAt(p, offset)
}
