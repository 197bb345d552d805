package journalfs

import (
	"context"
	"io/fs"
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

// stamp changes whenever a file does, by hand or otherwise.
type stamp struct {
	version, size, modTime int64
}

func stampOf(v persist.Version, info fs.FileInfo) stamp {
	return stamp{v.Time.UnixNano(), info.Size(), info.ModTime().UnixNano()}
}

// untouchedSince reports whether a file has a given modification time or, given
// 0, the one that the store set: its version's, as finely as the file system keeps it.
func (s stamp) untouchedSince(modTime int64) bool {
	if modTime != 0 {
		return s.modTime == modTime
	}
	return disk.Version{Time: s.version}.Untouched(vfs.Info{ModTime: s.modTime})
}

// openFiles keeps some streams open, since opening one costs several times as
// much as reading a line. It keeps them only briefly: an open stream holds up
// GC and erasure in every process, and hides changes made by hand.
type openFiles struct {
	db    *persist.DB
	class string
	room  int

	mu     sync.Mutex
	kept   map[string]*openFile
	timer  *time.Timer
	closed bool
}

type openFile struct {
	stream *persist.Stream
	stamp  stamp
	users  int // the pool counts as one
}

func newOpenFiles(db *persist.DB, class string) *openFiles {
	return &openFiles{db: db, class: class, room: min(vfs.DescriptorShare(), maxOpenFiles)}
}

// acquire returns a key's newest file, which the caller must release.
func (o *openFiles) acquire(key string) (*openFile, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return nil, persist.ErrClosed
	}
	f := o.kept[key]
	if f == nil {
		var err error
		if f, err = o.open(key); err != nil {
			return nil, err
		}
	}
	f.users++
	return f, nil
}

func (o *openFiles) open(key string) (*openFile, error) {
	if len(o.kept) >= o.room {
		for other := range o.kept { // any one will do
			o.drop(other)
			break
		}
	}
	// The stream serves later callers too, so no one caller's context governs it.
	stream, err := o.db.Open(context.Background(), o.class, key)
	if err != nil {
		return nil, err
	}
	info, err := stream.Stat()
	if err != nil {
		_ = stream.Close() // it was only read
		return nil, err
	}
	if o.timer == nil {
		o.kept, o.timer = map[string]*openFile{}, time.AfterFunc(keepOpenFor, o.flush)
	}
	f := &openFile{stream, stampOf(stream.Version, info), 1}
	o.kept[key] = f
	return f, nil
}

func (o *openFiles) release(f *openFile) {
	o.mu.Lock()
	defer o.mu.Unlock()
	f.leave()
}

func (f *openFile) leave() {
	f.users--
	if f.users == 0 {
		_ = f.stream.Close() // it was only read
	}
}

func (o *openFiles) drop(key string) {
	o.kept[key].leave()
	delete(o.kept, key)
}

// flush closes every file as soon as it is not being read.
func (o *openFiles) flush() {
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

func (o *openFiles) close() {
	o.mu.Lock()
	o.closed = true
	o.mu.Unlock()
	o.flush()
}

// stat returns the version and stamp of a key's newest file.
func (o *openFiles) stat(key string) (persist.Version, stamp, error) {
	f, err := o.acquire(key)
	if err != nil {
		return persist.Version{}, stamp{}, err
	}
	defer o.release(f)
	return f.stream.Version, f.stamp, nil
}

// stampedFile reads a key's file for as long as that stays as it was.
type stampedFile struct {
	files   *openFiles
	key     string
	stamp   stamp
	changed error // what to return once it is not
}

func (s *stampedFile) ReadAt(p []byte, offset int64) (int, error) {
	f, err := s.files.acquire(s.key)
	if isNotFound(err) {
		return 0, s.changed
	}
	if err != nil {
		return 0, err
	}
	defer s.files.release(f)
	if f.stamp != s.stamp {
		return 0, s.changed
	}
	return f.stream.ReadAt(p, offset)
}
