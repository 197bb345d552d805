package wal

import (
	"cmp"
	"fmt"
	"io"
	"syscall"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/parallel"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// Verify fails the store, with [disk.ErrMustReopen], if its directory has been moved
// away or another copy has been put over it. The files, the head and the shared
// page would then no longer describe one log.
func (l *Log) Verify() error {
	d := l.dir
	l.recent.forgetRetired(d.Page().Retired.Load())
	if !l.writable {
		if _, err := l.stillCold(); err != nil {
			return err
		}
		return d.CheckIdentity()
	}
	if err := cmp.Or(d.CheckIdentity(), d.CheckJoined(), d.CheckSameFile(d.Meta(headFile), l.headID)); err != nil {
		return err
	}
	return l.checkNotOverwritten()
}

// checkNotOverwritten notices a copy that was written into the same files.
func (l *Log) checkNotOverwritten() error {
	p := l.dir.Page()
	for {
		seq := p.HeadSeq.Load()
		var slot [2 * headSize]byte
		n, err := l.head.ReadAt(slot[:], slotOffset(seq))
		if vfs.Ignore(err, io.EOF) != nil {
			return err
		}
		if h := newestHead(slot[:n]); h.Seq == seq && h.Salt == p.Salt.Load() {
			return l.dir.Err()
		}
		if p.HeadSeq.Load() == seq { // or else a newer head may have taken the slot
			return l.overwritten()
		}
	}
}

func (l *Log) overwritten() error {
	return l.dir.Fail(l.dir.MetaPath() + " was overwritten while it was open")
}

// records calls each for some records, in order.
type records func(each func(Record) error) error

// flushRecords makes the files of some records durable, and makes sure of it.
//
// The system writes files out in the background. If that fails, it marks them clean,
// and may tell only the first program that flushes. So a file is read back from the
// device, unless the flush would have heard of any failure since it was written.
func (l *Log) flushRecords(files *disk.FlushSet, all records) error {
	if err := l.dir.Flush(files); err != nil {
		return err
	}
	var unproven []Op
	readBack := func() error {
		defer func() { unproven = unproven[:0] }()
		return parallel.For(len(unproven), disk.ParallelIO(), func(i int) error { return l.readBack(unproven[i]) })
	}
	err := all(func(r Record) error {
		// A large value was flushed, through the descriptor that wrote it, before it was logged.
		for _, op := range r.Ops {
			if len(op.Data) > 0 && (r.Pos < l.joinedAt || !files.Proven(op.Folder())) {
				unproven = append(unproven, op)
			}
		}
		if len(unproven) < 256 {
			return nil
		}
		return readBack()
	})
	return cmp.Or(err, readBack())
}

func (l *Log) readBack(op Op) error {
	state, err := l.compare(op, true)
	if err == nil && state == torn {
		return fmt.Errorf("%s: %w", l.dir.Path(op.Version), errWriteLost)
	}
	return err
}

var errWriteLost = fmt.Errorf("the disk has failed to write the file: %w", syscall.EIO)
