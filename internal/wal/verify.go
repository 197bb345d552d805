package wal

import (
	"cmp"
	"io"
	"sync/atomic"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// Verify fails the store, with [disk.ErrMustReopen], if its directory has been moved
// away or another copy has been put over it. The files, the head and the shared
// page would then no longer describe one log.
func (l *Log) Verify() error {
	d := l.dir
	l.recent.forgetRetired(d.Page().Retired.Load())
	l.pending.forgetMade(l.made())
	if _, err := l.Applied(); err != nil {
		return err
	}
	if l.static.Load() == nil {
		l.loadRising(d.Page().HeadSeq.Load, &l.seenHeadSeq)
		l.checkJoins()
	}
	if !l.writable {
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

// highWaterMark is the highest value that this process has seen in a word of the shared page.
type highWaterMark struct{ atomic.Uint64 }

func (m *highWaterMark) raise(value uint64) {
	for seen := m.Load(); seen < value && !m.CompareAndSwap(seen, value); {
		seen = m.Load()
	}
}

// loadRising loads a word that no writer lowers, and fails the store if it has gone back. An older
// copy that is written into the same files agrees with itself, so only this and [Log.checkJoins] give it away.
func (l *Log) loadRising(load func() uint64, mark *highWaterMark) (value uint64, rose bool) {
	seen := mark.Load() // first, or another goroutine could raise it past the value
	value = load()
	if value < seen {
		_ = l.overwritten() // callers return the Dir's error
	}
	mark.raise(value)
	return value, value > seen
}

func (l *Log) overwritten() error {
	return l.dir.Fail(l.dir.MetaPath() + " was overwritten while it was open")
}
