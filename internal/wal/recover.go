package wal

import (
	"bytes"
	"errors"
	"io"
	"io/fs"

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
	if err := l.dir.Flush(&files.FlushSet); err != nil {
		return h, err
	}
	if err := files.dropSpooled(l.dir); err != nil {
		return h, err
	}

	// How far GC had come was known only to the page.
	h.Collected = max(h.Collected, h.LastTime, now)
	h.Forgotten = max(h.Forgotten, h.LastTime)
	h.Seq, h.Retired, h.SealedEnd = h.Seq+1, h.Begun, 0
	return h, l.storeHead(h)
}

// restoreAll restores the files of the unretired records and adds them to files.
// It returns lastTime, raised to theirs.
func (l *Log) restoreAll(h head, lastTime int64, files *fileSet) (int64, error) {
	_, err := l.readUnretired(h, func(r Record, _ []byte) error {
		files.add(r)
		lastTime = max(lastTime, r.Time)
		for _, op := range r.Ops {
			if err := l.restore(op); err != nil {
				return err
			}
		}
		return nil
	})
	return lastTime, err
}

func (l *Log) restore(op Op) error {
	if op.Temp != "" {
		return l.applyOp(op)
	}
	state, err := l.compare(op)
	if err != nil {
		return err
	}
	switch state {
	case same, torn: // even the same may not be on the disk, if a flush has failed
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
	same    fileState = iota
	missing           // there is no file
	torn              // it holds nothing but parts of the value, and zeros
	edited            // it holds something else, which a person may have put there
)

func (l *Log) compare(op Op) (fileState, error) {
	f, err := l.dir.FS.Open(l.dir.Path(op.Version))
	if err != nil {
		return missing, vfs.Ignore(err, fs.ErrNotExist)
	}
	content := make([]byte, len(op.Data)+1)
	n, err := f.ReadAt(content, 0)
	if err := errors.Join(vfs.Ignore(err, io.EOF), f.Close()); err != nil {
		return missing, err
	}
	if bytes.Equal(content[:n], op.Data) {
		return same, nil
	}
	for i, c := range content[:n] {
		if i == len(op.Data) || c != op.Data[i] && c != 0 {
			return edited, nil
		}
	}
	return torn, nil
}
