package wal

import (
	"cmp"
	"io"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// Verify fails the store, with [disk.ErrMustReopen], if its directory has been moved
// away or another copy has been put over it. The files, the head and the shared
// page would then no longer describe one log.
func (l *Log) Verify() error {
	d := l.dir
	l.recent.forgetRetired(d.Page().Retired.Load())
	if !l.writable {
		if _, err := l.staticView(); err != nil {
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
