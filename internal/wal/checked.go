package wal

import (
	"bytes"
	"errors"
	"io"
	"syscall"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// A failed write leaves at least a sector of zeros, or cuts a file off at a page's end.
const (
	sectorSize = 512
	pageSize   = 4096
)

// Checked returns a version's open file, to be read as a [disk.VerifiedFile]. Until
// its record is retired, the disk may have failed to write the file without anyone here
// knowing, and then parts of it read as zeros or not at all. Such reads, and those that
// find damage, are served from the log.
func (l *Log) Checked(v disk.Version, file vfs.File) vfs.Source {
	f := l.dir.Verified(v, file)
	if l.static.Load() != nil || v.Time <= l.dir.Page().RetiredTime.Load() {
		return f
	}
	return &checkedFile{f, l, v}
}

type checkedFile struct {
	vfs.Source
	log     *Log
	version disk.Version
}

func (f *checkedFile) Stat() (vfs.Info, error) {
	info, err := f.Source.Stat()
	if err != nil || info.Size%pageSize != 0 {
		return info, err
	}
	// The file's end may be lost.
	data, ok, err := f.log.loggedContent(f.version)
	if ok {
		info.Size = int64(len(data))
	}
	return info, err
}

func (f *checkedFile) ReadAt(p []byte, off int64) (int, error) {
	n, err := f.Source.ReadAt(p, off)
	endsAtPage := errors.Is(err, io.EOF) && (off+int64(n))%pageSize == 0
	damaged := errors.Is(err, disk.ErrChecksum)
	if !damaged && !endsAtPage && !errors.Is(err, syscall.EIO) && !hasZeroSector(p[:n], off) {
		return n, err
	}
	data, ok, err := f.log.loggedContent(f.version)
	if damaged && !ok && err == nil { // the checksum proves that this is no edit
		data, ok, err = f.log.recent.find(f.log, f.version)
	}
	if err != nil {
		return 0, err
	}
	if ok {
		return bytes.NewReader(data).ReadAt(p, off)
	}
	return f.Source.ReadAt(p, off) // a checkpoint may have restored the file meanwhile
}

// hasZeroSector reports whether all that data holds of some sector is zeros.
func hasZeroSector(data []byte, off int64) bool {
	var zeros [sectorSize]byte
	for size := sectorSize - int(off%sectorSize); len(data) > 0; size = sectorSize {
		part := data[:min(size, len(data))]
		if bytes.Equal(part, zeros[:len(part)]) {
			return true
		}
		data = data[len(part):]
	}
	return false
}

// loggedContent returns a version's content from its unretired record, unless a
// person has edited or removed the file.
func (l *Log) loggedContent(v disk.Version) (data []byte, ok bool, err error) {
	data, ok, err = l.recent.find(l, v)
	if !ok || err != nil {
		return nil, false, err
	}
	state, err := l.compare(Op{Version: v, Data: data}, false)
	return data, err == nil && (state == same || state == torn), err
}

func (r *recentValues) find(l *Log, v disk.Version) (data []byte, ok bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for {
		retired := l.dir.Page().Retired.Load()
		if r.values == nil || r.retired != retired {
			r.retired, r.end, r.values = retired, startOf(retired+1), map[disk.Version][]byte{}
		}
		err := l.Read(r.end, l.flushed(), func(record Record) error {
			for _, op := range record.Ops {
				if op.Temp == "" {
					r.values[op.Version] = op.Data
				}
			}
			r.end = record.End
			return nil
		})
		if !errors.Is(err, ErrUnreadable) || l.dir.Page().Retired.Load() == retired {
			data, ok = r.values[v]
			return data, ok, err
		}
	}
}
