package wal

import (
	"errors"
	"io/fs"
	"sync"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/lockfile"
)

// recover makes the files match every unretired record, and retires those. It
// may be cut off anywhere, and counts only once the new head is durable.
//
// It makes no missing file that is deferred, since most of those are garbage, nor one for which the disk has
// no room, since the store must open for deletes. If there are any, they stay pending and it
// retires nothing. It returns the position at which the log goes on.
func (l *Log) recover(h head, now int64) (_ head, next Pos, err error) {
	// The last writer may have died before a flush, or seen one fail. Files made
	// from records that are not durable could outlive them, and split a batch.
	ends, err := l.readUnretired(h, l.rewrite)
	if err != nil {
		return h, 0, err
	}
	if err := l.confirmHead(&h); err != nil {
		return h, 0, err
	}
	p := l.dir.Page()
	for _, end := range ends {
		if err := l.file(end).SyncData(); err != nil {
			return h, 0, err
		}
		// Read-only openers that are still following need these to hide a batch
		// until it is whole.
		l.endSlot(end.gen()).Store(uint64(end))
		p.Flushed.Store(uint64(end))
	}

	var files fileSet
	complete, err := l.restoreAll(&h, &files)
	if err != nil {
		return h, 0, err
	}
	if err := l.flushRecords(&files.FlushSet, l.unretired(h)); err != nil {
		return h, 0, err
	}
	if err := files.dropSpooled(l.dir); err != nil {
		return h, 0, err
	}

	// How far GC had come was known only to the page.
	h.Seq, h.GCHorizon = h.Seq+1, max(h.GCHorizon, h.LastTime, now)
	if complete {
		h.Retired, h.SealedEnd, next = h.Begun, 0, startOf(h.Begun+1)
	} else if next = resumeAt(h, ends); next.gen() == h.Begun {
		// Otherwise a record that followed a lost one could count once a new record has filled the gap.
		if err := l.dir.WithReserve(func() error { return l.zeroFrom(next) }); err != nil {
			return h, 0, err
		}
	}
	return h, next, l.storeHead(h)
}

// confirmHead makes the head that was read durable. The disk may have another in its place, whose flush
// was reported to have failed. If that retires these records, nothing would restore the files that recovery replaces.
func (l *Log) confirmHead(h *head) error {
	h.Seq++
	return l.storeHead(*h)
}

// resumeAt returns where the log goes on if the generations with these ends stay unretired.
func resumeAt(h head, ends []Pos) Pos {
	if len(ends) == len(logFiles) {
		return ends[len(ends)-1] // no file is free for another generation
	}
	return startOf(h.Begun + 1)
}

// zeroFrom durably clears a file of the log from a position on.
func (l *Log) zeroFrom(pos Pos) error {
	f := l.file(pos)
	info, err := f.Stat()
	for at := pos.offset(); err == nil && at < info.Size; at += maxGrowth {
		_, err = f.Zero(at, int(min(info.Size-at, maxGrowth)))
	}
	if err != nil {
		return err
	}
	return f.SyncData()
}

// restoreAll restores the files of the unretired records, adds them to files, and raises the head's last
// time to theirs. It reports whether it has left none pending. It spends no reserve on a missing
// file, which GC may well have removed.
func (l *Log) restoreAll(h *head, files *fileSet) (complete bool, err error) {
	complete = true
	hasRoom := sync.OnceValue(func() bool { return l.dir.KeepReserve(disk.RecoveredShare) == nil })
	restore := func(op Op) error {
		if op.Temp != "" {
			return l.applyOp(op)
		}
		state, err := l.compare(op, false)
		if err != nil {
			return err
		}
		if state == missing && (op.Deferred || !hasRoom()) {
			complete = false
			return nil
		}
		if absent, err := l.restoreExisting(op, state); !absent {
			return err
		}
		if err := l.dir.PlaceIfRoom(op.Version, op.Data); !vfs.IsFull(err) {
			return err
		}
		complete = false
		return nil
	}
	err = l.unretired(*h)(func(r Record) error {
		files.add(r)
		h.LastTime = max(h.LastTime, r.Time)
		for _, op := range r.Ops {
			if err := restore(op); err != nil {
				return &ApplyError{l.dir.Path(op.Version), err}
			}
		}
		return nil
	})
	return complete, err
}

func (l *Log) unretired(h head) records {
	return func(each func(Record) error) error {
		_, err := l.readUnretired(h, func(r Record, _ []byte) error { return each(r) })
		return err
	}
}

// restoreExisting restores a small value's file in place, or else leaves its name free.
func (l *Log) restoreExisting(op Op, state fileState) (absent bool, err error) {
	switch state {
	case same, torn, emptied:
		// A file that reads right may still not be on the disk, if a flush has failed.
		err := l.dir.Rewrite(op.Version, op.Data)
		if !vfs.IsFull(err) && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, lockfile.ErrBusy) {
			return false, err
		}
		// Removing it first needs no room, no write access to the file and no lock.
		if err := l.dir.FS.Remove(l.dir.Path(op.Version)); err != nil {
			return false, err
		}
	case edited:
		return false, l.keepEdit(op)
	case garbled:
		aside, err := l.dir.MoveAside(l.dir.Path(op.Version))
		if err != nil {
			return false, err
		}
		l.logger.Warn("a file differed from what was committed, and was restored", "path", l.dir.Path(op.Version), "kept", aside)
	case missing:
	}
	return true, nil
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
