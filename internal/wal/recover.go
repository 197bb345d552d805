package wal

import (
	"errors"
	"io/fs"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/lockfile"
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
	case same, torn, emptied:
		// A file that reads right may still not be on the disk, if a flush has failed.
		err := l.dir.Rewrite(op.Version, op.Data)
		if !vfs.IsFull(err) && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, lockfile.ErrBusy) {
			return err
		}
		// Removing it first needs no room, no write access to the file and no lock.
		if err := l.dir.FS.Remove(l.dir.Path(op.Version)); err != nil {
			return err
		}
	case edited:
		return l.keepEdit(op)
	case garbled:
		aside, err := l.dir.MoveAside(l.dir.Path(op.Version))
		if err != nil {
			return err
		}
		l.logger.Warn("a file differed from what was committed, and was restored", "path", l.dir.Path(op.Version), "kept", aside)
	case missing:
	}
	return l.applyOp(op)
}

// keepEdit leaves a person's edit in place. What was committed goes aside, in case the
// edit was only half saved when the machine stopped.
func (l *Log) keepEdit(op Op) error {
	aside, err := l.dir.SaveAside(op.Version, op.Data)
	if err != nil {
		return err
	}
	l.logger.Warn("a file was edited just before a crash, and the edit stays", "path", l.dir.Path(op.Version), "committed", aside)
	return l.dir.Redirty(op.Version)
}
