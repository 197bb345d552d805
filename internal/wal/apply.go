package wal

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/fsjournal/fsjournal/internal/parallel"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// ApplyError means that a committed write's file cannot be made.
type ApplyError struct {
	Path string
	Err  error
}

func (e *ApplyError) Error() string { return fmt.Sprintf("cannot make %s: %v", e.Path, e.Err) }
func (e *ApplyError) Unwrap() error { return e.Err }

// apply names the files of the flushed records up to a position, in order, and
// of this process's own that follow. Others are left to their writers, who have
// made the files already.
func (l *Log) apply(w waiter, upTo Pos) error {
	if err := w.wait(l.applyLock.Lock); err != nil {
		return err
	}
	defer l.applyLock.Unlock()
	if l.applied() >= upTo {
		return nil
	}
	p := l.dir.Page()
	err := l.applyOwn()
	if err == nil && l.applied() < upTo {
		err = l.Read(l.applied(), upTo, l.applyRecord)
		if err == nil {
			p.Applied.Store(uint64(upTo))
		}
	}
	p.ApplyFailed.Store(err != nil)
	return err
}

// applyOwn applies this process's next records from memory, without reading the log.
func (l *Log) applyOwn() (err error) {
	for flushed, own := l.flushed(), true; own && err == nil && l.applied() < flushed; {
		own, err = l.applyIfOwn(l.applied())
	}
	return err
}

func (l *Log) applyRecord(r Record) error {
	if own, err := l.applyIfOwn(r.Pos); own {
		return err
	}
	return l.nameFiles(r)
}

// applyIfOwn applies the record at pos with its drafts, if its writer is waiting
// in this process and it cannot have been lost.
func (l *Log) applyIfOwn(pos Pos) (own bool, err error) {
	l.ownMu.Lock()
	c := l.own[pos]
	if c == nil || c.lostRecords != l.dir.Page().LostRecords.Load() {
		l.ownMu.Unlock()
		return false, nil
	}
	c.naming.Lock() // its writer cannot leave, and discard the drafts, meanwhile
	defer c.naming.Unlock()
	l.ownMu.Unlock()
	return true, l.nameFiles(c.Record)
}

// nameFiles gives a record's files their names, in any order: readers see none of
// them until all are there.
func (l *Log) nameFiles(r Record) error {
	err := parallel.For(len(r.Ops), parallel.Cores(), func(i int) error {
		if r.Ops[i].Deferred {
			l.dir.Page().LastDeferred.Raise(uint64(r.End))
		} else if err := l.applyOp(r.Ops[i]); err != nil {
			return &ApplyError{l.dir.Path(r.Ops[i].Version), err}
		}
		return nil
	})
	if err == nil {
		l.dir.Page().Applied.Store(uint64(r.End))
	}
	return err
}

func (l *Log) applyOp(op Op) error {
	if op.Temp == "" {
		if op.Draft != nil && !op.Draft.Suspect() && op.Draft.Publish(op.Version) == nil {
			return nil
		}
		return l.dir.Place(op.Version, op.Data)
	}
	err := l.dir.PublishSpooled(op.Version, op.Temp)
	if errors.Is(err, fs.ErrNotExist) {
		// GC or a person has removed it. Waiting would not bring it back.
		l.logger.Warn("a large value's file is gone", "path", l.dir.Path(op.Version))
	}
	return vfs.Ignore(err, fs.ErrNotExist)
}

// stampDrafts does, before the flush, the part of applying a record that nobody can see. Meanwhile the disk
// writes the record, or is busy with another writer's flush.
func (l *Log) stampDrafts(c *commit) {
	const maxStamped = 16 // more would take longer than the flush, which other writers may be waiting for
	if len(c.Ops) > maxStamped || !slices.ContainsFunc(c.Ops, func(op Op) bool { return op.Draft != nil }) {
		return
	}
	// Among several writers the next flush is soon, and a page that is started early would be written twice.
	if l.flushed() == c.Pos && l.tail() == c.End {
		l.file(c.Pos).StartSync(c.Pos.offset(), int64(c.End-c.Pos))
	}
	c.naming.Lock()
	defer c.naming.Unlock()
	for _, op := range c.Ops {
		if op.Draft != nil {
			_ = op.Draft.Stamp(op.Version) // applying the record tries again
		}
	}
}

func (l *Log) forgetOwn(c *commit) {
	l.ownMu.Lock()
	delete(l.own, c.Pos)
	l.ownMu.Unlock()
	c.naming.Lock()
	c.naming.Unlock() //nolint:staticcheck // only to wait for applyRecord
}
