package wal

import (
	"errors"
	"runtime"
)

// flush makes the log durable up to its tail, unless it already is up to upTo.
func (l *Log) flush(w waiter, upTo Pos) error {
	l.yieldToWriters()
	if err := w.wait(l.flushLock.Lock); err != nil {
		return err
	}
	defer l.flushLock.Unlock()
	if l.flushed() >= upTo {
		return nil // another process's fsync has covered it
	}
	if err := l.rewriteUnflushed(w); err != nil {
		return err
	}
	return l.flushTail()
}

// yieldToWriters lets goroutines that are ready to run append first, when several are
// writing. A flush costs them more time than it takes to let them share it.
func (l *Log) yieldToWriters() {
	const maxYields = 4
	l.ownMu.Lock()
	crowded := len(l.own) > 2
	l.ownMu.Unlock()
	for i, before := 0, Pos(0); crowded && i < maxYields && before != l.tail(); i++ {
		before = l.tail()
		runtime.Gosched()
	}
}

// flushTail needs the flush lock. Only the tail's file can be unflushed, since a
// generation is flushed before it is sealed.
func (l *Log) flushTail() error {
	p, tail := l.dir.Page(), l.tail()
	if l.flushed() < tail && tail.offset() > 0 {
		p.Flushing.Store(true)
		if err := l.file(tail).SyncData(); err != nil {
			return err
		}
		// Otherwise the records could be acknowledged in a log that no recovery will read.
		if err := l.Verify(); err != nil {
			return err
		}
	}
	p.Flushed.Store(uint64(tail))
	p.Flushing.Store(false)
	return nil
}

// rewriteUnflushed writes the unflushed records again if the last flush failed or its
// process died, as a second flush alone could succeed without writing them.
func (l *Log) rewriteUnflushed(w waiter) error {
	p := l.dir.Page()
	if !p.Flushing.Load() {
		return nil
	}
	if err := l.lockAppend(w); err != nil {
		return err
	}
	defer l.appendLock.Unlock()

	tail := l.tail()
	hole := max(l.flushed(), startOf(tail.gen()))
	err := l.read(hole, tail, func(r Record, raw []byte) error {
		hole = r.End
		return l.rewrite(r, raw)
	})
	if !errors.Is(err, ErrUnreadable) {
		return err
	}
	// The system has dropped what it could not write. No record from the hole on
	// has been acknowledged, so empty records replace them, and their writes fail.
	p.LostRecords.Add(1)
	for hole < tail {
		size := tail - hole
		if size > 2*maxGrowth {
			size = maxGrowth
		}
		filler := make([]byte, size)
		fillHeader(filler, p.Salt.Load(), hole, l.flushed(), p.LastTime.Load())
		if err := l.rewrite(Record{Pos: hole}, filler); err != nil {
			return err
		}
		hole += size
	}
	return nil
}
