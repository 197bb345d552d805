package wal

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"syscall"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// recover makes the files match every unretired record, and retires those. It
// may be cut off anywhere, and counts only once the new head is durable.
func (l *Log) recover(h head, now int64) (head, error) {
	// The last writer may have died before a flush, or seen one fail. Files made
	// from records that are not durable could outlive them, and split a batch.
	ends, err := l.readUnretired(h, l.rewrite)
	if err != nil {
		return h, err
	}
	p := l.dir.Page()
	for _, end := range ends {
		if err := l.file(end).SyncData(); err != nil {
			return h, err
		}
		// Read-only openers that are still following need these to hide a batch
		// until it is whole.
		l.endSlot(end.gen()).Store(uint64(end))
		p.Flushed.Store(uint64(end))
	}

	var files fileSet
	if h.LastTime, err = l.restoreAll(h, h.LastTime, &files); err != nil {
		return h, err
	}
	if err := l.flushRecords(&files.FlushSet, l.unretired(h)); err != nil {
		return h, err
	}
	if err := files.dropSpooled(l.dir); err != nil {
		return h, err
	}

	// How far GC had come was known only to the page.
	h.GCHorizon = max(h.GCHorizon, h.LastTime, now)
	h.DeleteHorizon = max(h.DeleteHorizon, h.LastTime)
	h.Seq, h.Retired, h.SealedEnd = h.Seq+1, h.Begun, 0
	return h, l.storeHead(h)
}

// restoreAll restores the files of the unretired records and adds them to files.
// It returns lastTime, raised to theirs.
func (l *Log) restoreAll(h head, lastTime int64, files *fileSet) (int64, error) {
	err := l.unretired(h)(func(r Record) error {
		files.add(r)
		lastTime = max(lastTime, r.Time)
		for _, op := range r.Ops {
			if err := l.restore(op); err != nil {
				return &ApplyError{l.dir.Path(op.Version), err}
			}
		}
		return nil
	})
	return lastTime, err
}

func (l *Log) unretired(h head) records {
	return func(each func(Record) error) error {
		_, err := l.readUnretired(h, func(r Record, _ []byte) error { return each(r) })
		return err
	}
}

func (l *Log) restore(op Op) error {
	if op.Temp != "" {
		return l.applyOp(op)
	}
	state, err := l.compare(op, false)
	if err != nil {
		return err
	}
	switch state {
	case same, torn, shortened: // even the same may not be on the disk, if a flush has failed
		return l.dir.Rewrite(op.Version, op.Data)
	case edited:
		aside, err := l.dir.MoveAside(l.dir.Path(op.Version))
		if err != nil {
			return err
		}
		l.logger.Warn("a file differed from what was committed, and was restored", "path", l.dir.Path(op.Version), "kept", aside)
	case missing:
	}
	return l.applyOp(op)
}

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
