package wal

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// Plan decides what a write adds, given where the log ends and the store's last
// time. It runs under the append lock, and returns the new last time.
type Plan func(tail Pos, lastTime int64) (ops []Op, newLastTime int64, err error)

// lockAppend takes the append lock, and then takes over the record of a writer that
// died holding it. If that record were overwritten instead, a power cut could bring it back.
func (l *Log) lockAppend(w waiter) error {
	if err := w.wait(l.appendLock.Lock); err != nil {
		return err
	}
	if err := l.finishDeadAppend(); err != nil {
		l.appendLock.Unlock()
		return err
	}
	return nil
}

func (l *Log) finishDeadAppend() error {
	p := l.dir.Page()
	// Only a page from an older copy of the store goes back.
	if l.tail() < l.seenTail {
		return l.overwritten()
	}
	l.seenTail = l.tail()
	if !p.Appending.Load() {
		return nil
	}
	s, err := l.scannerToEnd(p.Salt.Load(), l.tail())
	if err != nil {
		return err
	}
	if record, _, err := s.next(); err == nil {
		l.publish(record)
	} else if !errors.Is(err, ErrUnreadable) {
		return err
	}
	p.Appending.Store(false)
	return nil
}

func (l *Log) publish(r Record) {
	p := l.dir.Page()
	p.LastTime.Store(r.Time)
	p.Tail.Store(uint64(r.End))
}

func (l *Log) append(w waiter, plan Plan) (*commit, error) {
	if err := l.lockAppend(w); err != nil {
		return nil, err
	}
	defer l.appendLock.Unlock()

	p, tail := l.dir.Page(), l.tail()
	ops, lastTime, err := plan(tail, p.LastTime.Load())
	if err != nil || len(ops) == 0 {
		return &commit{Record: Record{End: tail}}, err
	}
	raw := encode(l.scratch, ops)
	if cap(raw) <= maxGrowth {
		l.scratch = raw
	}
	switch {
	case slices.ContainsFunc(ops, func(op Op) bool { return !op.valid() }):
		// Nobody could read the record back, or get past it.
		return nil, errors.New("a write that names no valid file was kept out of the commit log")
	case len(raw) > maxRecord:
		return nil, fmt.Errorf("the batch needs %d bytes of the commit log, over the limit of %d", len(raw), maxRecord)
	case tail.offset()+int64(len(raw)) > maxOffset:
		return nil, errors.New("the commit log is full, since checkpoints are failing or paused")
	}
	if err := l.announceGeneration(); err != nil {
		return nil, err
	}
	fillHeader(raw, p.Salt.Load(), tail, l.flushed(), lastTime)
	files, notes := split(ops)
	c := &commit{Record: Record{tail, tail + Pos(len(raw)), lastTime, files, notes}, lostRecords: p.LostRecords.Load()}

	p.Appending.Store(true)
	if _, err := l.file(tail).WriteAt(raw, tail.offset()); err != nil {
		if l.finishDeadAppend() != nil || l.tail() != tail {
			return nil, fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
		}
		return nil, err
	}
	l.ownMu.Lock()
	l.own[c.Pos] = c
	l.ownMu.Unlock()
	l.appended.remember(c)
	l.seenTail = c.End
	l.publish(c.Record)
	p.Appending.Store(false)
	l.growPast(c.End)
	return c, nil
}

// announceGeneration writes a head for the tail's generation. It needs the append lock.
func (l *Log) announceGeneration() error {
	p, gen := l.dir.Page(), l.tail().gen()
	if p.Begun.Load() == gen {
		return nil
	}
	return l.writeHead(p.Retired.Load(), gen)
}

// MarkUnclean makes sure that a crash from now on is noticed by the next
// opener. It fails with ErrTryLater rather than wait for long.
func (l *Log) MarkUnclean(ctx context.Context) error {
	if l.dir.Page().Begun.Load() == l.tail().gen() {
		return nil
	}
	if err := l.lockAppend(briefly(ctx)); err != nil {
		return err
	}
	defer l.appendLock.Unlock()
	return l.announceGeneration()
}

// MarkTime is [Log.MarkUnclean] that also raises the store's last time, durably.
func (l *Log) MarkTime(ctx context.Context, t int64) error {
	if err := l.lockAppend(briefly(ctx)); err != nil {
		return err
	}
	defer l.appendLock.Unlock()
	p := l.dir.Page()
	p.LastTime.Store(max(p.LastTime.Load(), t))
	return l.writeHead(p.Retired.Load(), l.tail().gen())
}

// growPast writes the file out in advance, so that most flushes have no change
// of size to record. That only saves time, so a failure is ignored.
func (l *Log) growPast(end Pos) {
	size := l.dir.Page().LogSizes[end.gen()%2]
	if end.offset() > size.Load() {
		n, _ := l.file(end).Zero(end.offset(), int(min(end.offset(), maxGrowth)))
		size.Store(end.offset() + int64(n))
	}
}
