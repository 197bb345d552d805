package wal

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"syscall"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// fileState is how a small value's file relates to its record.
type fileState int

const (
	same    fileState = iota
	missing           // there is no file
	torn              // it holds nothing but parts of the value, and zeros
	emptied           // it is empty and has another time: a person's doing in a live store, and torn after a crash
	garbled           // it holds something else, though its modification time is the store's
	edited            // it holds something else, and has a person's modification time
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
	if !bytes.Equal(content[:n], op.Data) {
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
	if bytes.Equal(content, op.Data) {
		return same, nil
	}
	// A file gets its modification time before its name. So only a person changes that
	// time, though a crash may still leave the file empty or with zeros.
	byHand := !op.Untouched(info) && !l.dir.JustCopied()
	if byHand && n > 0 && bytes.HasPrefix(op.Data, content) {
		return edited, nil
	}
	for i, c := range content {
		if i == len(op.Data) || c != op.Data[i] && c != 0 {
			if byHand {
				return edited, nil
			}
			return garbled, nil
		}
	}
	if byHand && n == 0 {
		return emptied, nil
	}
	return torn, nil
}

// OnlyInLog returns a version's record if a read-only opener must take its content from
// there; see [Log.Unretired]. A person's edit of the file counts, as it does in recovery.
func (l *Log) OnlyInLog(v disk.Version) (op Op, ok bool) {
	op, ok = l.Unretired()[v]
	if ok && op.Temp == "" {
		state, err := l.compare(op, false)
		ok = err != nil || state != edited
	}
	return op, ok
}
