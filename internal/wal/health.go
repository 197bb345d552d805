package wal

import (
	"io"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// Lag is how far the steps of the log are behind its end, in bytes of records.
type Lag struct {
	Unflushed, Unapplied, Unretired int64
	// OldestUnretired is the time of the first record that no checkpoint has retired, or 0.
	OldestUnretired int64
	// ApplyFailed means that a committed record's files could not be named.
	ApplyFailed bool
	// Unrecovered means that the log has records from before a crash, and no writer has opened it since.
	Unrecovered bool
}

// Lag takes no lock, and reads at most one record's header.
func (l *Log) Lag() (lag Lag, err error) {
	if static, err := l.staticView(); static != nil {
		for _, op := range static.unretired {
			lag.Unretired += int64(len(op.Data))
		}
		lag.Unrecovered = len(static.unretired) > 0
		return lag, err
	}
	p := l.dir.Page()
	first, applied, flushed := startOf(p.Retired.Load()+1), l.applied(), l.flushed()
	tail := l.tail() // last, so that no other position is past it
	lag = Lag{
		Unflushed: l.distance(flushed, tail), Unapplied: l.distance(applied, tail), Unretired: l.distance(first, tail),
		ApplyFailed: p.ApplyFailed.Load() || p.MakingFailed.Load(),
	}
	if lag.Unretired == 0 {
		return lag, l.dir.Err()
	}
	var buf [headerSize]byte
	_, err = l.file(first).ReadAt(buf[:], 0)
	if h, ok := parseHeader(buf[:], p.Salt.Load(), first); ok { // or else it has just been retired
		lag.OldestUnretired = h.time
	}
	return lag, vfs.Ignore(err, io.EOF)
}

// distance counts the bytes between two positions. Only the last two generations can hold any.
func (l *Log) distance(from, to Pos) int64 {
	if from >= to {
		return 0
	}
	if from.gen() == to.gen() {
		return to.offset() - from.offset()
	}
	sealed := max(from, startOf(to.gen()-1))
	return max(0, l.endOf(sealed.gen()).offset()-sealed.offset()) + to.offset()
}
