package disk

import (
	"context"
	"io"
	"sync"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// verifiedAtOnce is the size up to which a file is verified before any of it is returned.
const verifiedAtOnce = 128 << 10

// VerifiedFile reads a version's file, and fails with a [DamageError] if the content
// has changed although the size and the modification time have not.
//
// A small file is verified by its first read. A large one is verified by the read that
// brings the bytes read up to its size, so the last read of a pass through it fails,
// in whatever order it is made. Reads from start to end read nothing twice.
type VerifiedFile struct {
	file    vfs.File
	dir     *Dir
	version Version

	mu      sync.Mutex
	info    vfs.Info // from before the first read; the zero value until then
	loaded  bool     // want has been read
	pending bool     // there is a checksum, and the content has yet to match it
	matched bool
	want    Checksum
	start   Checksum // of the part that has been read without a gap
	read    int64
}

// Verified takes over the open file of v.
func (d *Dir) Verified(v Version, f vfs.File) *VerifiedFile {
	return &VerifiedFile{file: f, dir: d, version: v}
}

// Close closes the file.
func (f *VerifiedFile) Close() error { return f.file.Close() }

// Stat describes the file.
func (f *VerifiedFile) Stat() (vfs.Info, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	info, err := f.file.Stat()
	if err == nil && !f.loaded {
		f.info = info
	}
	return info, err
}

// Matched reports whether the reads so far have proved the content right.
func (f *VerifiedFile) Matched() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.matched
}

// ReadAt implements [io.ReaderAt]. With a [DamageError] it returns no bytes, since
// many callers ignore an error that comes with all that they asked for.
func (f *VerifiedFile) ReadAt(p []byte, off int64) (int, error) {
	if err := f.load(); err != nil {
		return 0, err
	}
	n, err := f.file.ReadAt(p, off)
	if vfs.Ignore(err, io.EOF) != nil {
		return n, err
	}
	if err := f.verify(p[:n], off); err != nil {
		return 0, err
	}
	return n, err
}

func (f *VerifiedFile) load() (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.loaded {
		return nil
	}
	a, ok, err := readAttribute(f.file)
	if ok && f.info == (vfs.Info{}) {
		f.info, err = f.file.Stat()
	}
	f.loaded, f.pending, f.want = err == nil, ok && a.describes(f.version, f.info), a.Checksum
	return err
}

// verify takes note of what a read has returned.
func (f *VerifiedFile) verify(data []byte, off int64) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.pending {
		return nil
	}
	f.read += int64(len(data))
	if known := f.start.Size - off; known >= 0 && known < int64(len(data)) {
		_, _ = f.start.Write(data[known:])
	}
	if f.want.Size > verifiedAtOnce && f.read < f.want.Size {
		return nil
	}
	if rest := f.want.Size - f.start.Size; rest > 0 {
		w := summingWriter{sum: f.start}
		if _, err := vfs.Fill(context.Background(), &w, io.NewSectionReader(f.file, f.start.Size, rest)); err != nil {
			return err
		}
		f.start = w.sum
	}
	f.matched = f.start == f.want
	if !f.matched {
		f.start = Checksum{} // a later read looks again, as a checkpoint may restore the file
		now, err := f.file.Stat()
		if err != nil {
			return err
		}
		if now.SameContent(f.info) { // or else a person has edited it meanwhile
			return f.dir.checksumError(f.version)
		}
	}
	f.pending = false
	return nil
}
