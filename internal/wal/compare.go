package wal

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"syscall"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// fileState is how a small value's file relates to its record.
type fileState int

const (
	same      fileState = iota
	missing             // there is no file
	torn                // it holds nothing but parts of the value, and zeros
	shortened           // it holds the start of the value, and has another time; after a crash that means torn
	edited              // it holds something else, which a person may have put there
)

// compare reads a file, if fromDevice not from the cache, and classifies it.
func (l *Log) compare(op Op, fromDevice bool) (fileState, error) {
	f, err := l.dir.FS.Open(l.dir.Path(op.Version))
	if err != nil {
		return missing, vfs.Ignore(err, fs.ErrNotExist)
	}
	if fromDevice {
		f.DropCache()
	}
	content := make([]byte, len(op.Data)+1)
	n, err := f.ReadAt(content, 0)
	var info vfs.Info
	var statErr error
	if n < len(op.Data) {
		info, statErr = f.Stat()
	}
	if err := errors.Join(statErr, f.Close()); err != nil {
		return missing, err
	}
	if errors.Is(err, syscall.EIO) && op.Untouched(info) {
		return torn, nil // after a failed write, the system may refuse to read the page
	} else if vfs.Ignore(err, io.EOF) != nil {
		return missing, err
	}
	content = content[:n]
	switch {
	case bytes.Equal(content, op.Data):
		return same, nil
	case bytes.HasPrefix(op.Data, content) && !op.Untouched(info):
		return shortened, nil
	}
	for i, c := range content {
		if i == len(op.Data) || c != op.Data[i] && c != 0 {
			return edited, nil
		}
	}
	return torn, nil
}
