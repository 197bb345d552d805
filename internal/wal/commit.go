package wal

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"slices"
	"sync"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// commit is one record on its way through the log.
type commit struct {
	Record
	voids  uint64     // Page.Voids when it was appended
	naming sync.Mutex // held while its drafts are in use
}

// Plan decides what a write adds, given where the log ends and the store's last
// time. It runs under the append lock, and returns the new last time.
type Plan func(tail Pos, lastTime int64) (ops []Op, newLastTime int64, err error)

// Write commits what plan returns, and returns once that is durable and
// visible. An error either matches [ErrUnknownOutcome] or means that nothing was
// written. The context counts only until the record is appended.
func (l *Log) Write(ctx context.Context, plan Plan) error {
	// More records behind one that cannot be applied would only pile up.
	if l.dir.Page().Stuck.Load() {
		if err := l.Sync(ctx); err != nil {
			return fmt.Errorf("an earlier write is unfinished: %w", err)
		}
	}
	c, err := l.append(ctx, plan)
	if err != nil {
		return err
	}
	if len(c.Ops) == 0 {
		// The plan may have relied on records that a power cut could take back.
		return l.settle(ctx, c.End)
	}
	defer l.disown(c)
	if err = l.settle(context.Background(), c.End); err == nil && c.voids != l.dir.Page().Voids.Load() {
		err = errors.New("a failed flush lost a part of the commit log")
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
	}
	return nil
}

// Sync makes all that has been logged durable and visible, dead writers' records too.
func (l *Log) Sync(ctx context.Context) error {
	if err := l.lockAppend(ctx); err != nil {
		return err
	}
	tail := l.tail()
	l.appendLock.Unlock()
	return l.settle(ctx, tail)
}

func (l *Log) settle(ctx context.Context, upTo Pos) error {
	if upTo.offset() == 0 && l.applied() == l.endOf(upTo.gen()-1) {
		return nil // a new generation is no news
	}
	flush := func(ctx context.Context) error { return l.flush(ctx, upTo) }
	if err := l.flushing.until(ctx, func() bool { return l.flushed() >= upTo }, flush); err != nil {
		return err
	}
	return l.applying.until(ctx, func() bool { return l.applied() >= upTo }, l.apply)
}

// lockAppend takes the append lock, and then the record of a writer that died
// with it. Were that overwritten instead, a power cut could bring it back.
func (l *Log) lockAppend(ctx context.Context) error {
	if err := await(ctx, l.appendLock.Lock); err != nil {
		return err
	}
	if err := l.adopt(); err != nil {
		l.appendLock.Unlock()
		return err
	}
	return nil
}

func (l *Log) adopt() error {
	p := l.dir.Page()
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

func (l *Log) append(ctx context.Context, plan Plan) (*commit, error) {
	if err := l.lockAppend(ctx); err != nil {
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
	if err := l.begin(); err != nil {
		return nil, err
	}
	seal(raw, p.Salt.Load(), tail, l.flushed(), lastTime)
	c := &commit{Record: Record{tail, tail + Pos(len(raw)), lastTime, ops}, voids: p.Voids.Load()}

	p.Appending.Store(true)
	if _, err := l.file(tail).WriteAt(raw, tail.offset()); err != nil {
		if l.adopt() != nil || l.tail() != tail {
			return nil, fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
		}
		return nil, err
	}
	l.ownMu.Lock()
	l.own[c.Pos] = c
	l.ownMu.Unlock()
	l.publish(c.Record)
	p.Appending.Store(false)
	l.growPast(c.End)
	return c, nil
}

// begin announces the tail's generation. It needs the append lock.
func (l *Log) begin() error {
	p, gen := l.dir.Page(), l.tail().gen()
	if p.Begun.Load() == gen {
		return nil
	}
	return l.writeHead(p.Retired.Load(), gen)
}

// MarkUnclean makes sure that a crash from now on is noticed by the next
// opener. It fails with lockfile.ErrBusy rather than wait for long.
func (l *Log) MarkUnclean(ctx context.Context) error {
	if l.dir.Page().Begun.Load() == l.tail().gen() {
		return nil
	}
	if err := l.lockAppend(impatient(ctx)); err != nil {
		return err
	}
	defer l.appendLock.Unlock()
	return l.begin()
}

// MarkTime is [Log.MarkUnclean] that also raises the store's last time, durably.
func (l *Log) MarkTime(ctx context.Context, t int64) error {
	if err := l.lockAppend(impatient(ctx)); err != nil {
		return err
	}
	defer l.appendLock.Unlock()
	p := l.dir.Page()
	p.LastTime.Store(max(p.LastTime.Load(), t))
	return l.writeHead(p.Retired.Load(), l.tail().gen())
}

// growPast writes the file out in advance, so that most flushes have no change
// of size to record. That is only quicker, so a failure is of no account.
func (l *Log) growPast(end Pos) {
	size := &l.dir.Page().LogSizes[end.gen()%2]
	if end.offset() > size.Load() {
		n, _ := l.file(end).Zero(end.offset(), int(min(end.offset(), maxGrowth)))
		size.Store(end.offset() + int64(n))
	}
}

func (l *Log) flush(ctx context.Context, upTo Pos) error {
	l.gather()
	if err := await(ctx, l.flushLock.Lock); err != nil {
		return err
	}
	defer l.flushLock.Unlock()
	if l.flushed() >= upTo {
		return nil // another process's flush took it along
	}
	if err := l.mend(ctx); err != nil {
		return err
	}
	return l.flushTail()
}

// gather lets goroutines that are ready to run append first, when several are
// writing. A flush costs them more time than it takes to let them share it.
func (l *Log) gather() {
	l.ownMu.Lock()
	crowded := len(l.own) > 2
	l.ownMu.Unlock()
	for i, before := 0, Pos(0); crowded && i < 4 && before != l.tail(); i++ {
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
	}
	p.Flushed.Store(uint64(tail))
	p.Flushing.Store(false)
	return nil
}

// mend writes the unflushed records again if the last flush failed or its
// process died, as a second flush alone could succeed without writing them.
func (l *Log) mend(ctx context.Context) error {
	p := l.dir.Page()
	if !p.Flushing.Load() {
		return nil
	}
	if err := l.lockAppend(ctx); err != nil {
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
	// The system has dropped what it could not write. Nobody has been told that
	// anything from the hole on is committed, and now nobody will be: empty
	// records take its place.
	p.Voids.Add(1)
	for hole < tail {
		size := tail - hole
		if size > 2*maxGrowth {
			size = maxGrowth
		}
		void := make([]byte, size)
		seal(void, p.Salt.Load(), hole, l.flushed(), p.LastTime.Load())
		if err := l.rewrite(Record{Pos: hole}, void); err != nil {
			return err
		}
		hole += size
	}
	return nil
}

func (l *Log) rewrite(r Record, raw []byte) error {
	_, err := l.file(r.Pos).WriteAt(raw, r.Pos.offset())
	return err
}

// apply names the files of every flushed record, in order.
func (l *Log) apply(ctx context.Context) error {
	if err := await(ctx, l.applyLock.Lock); err != nil {
		return err
	}
	defer l.applyLock.Unlock()

	p, to := l.dir.Page(), l.flushed()
	err := l.Read(l.applied(), to, func(r Record) error {
		if err := l.applyRecord(r); err != nil {
			return err
		}
		p.Applied.Store(uint64(r.End))
		return nil
	})
	if p.Stuck.Store(err != nil); err == nil && to > l.applied() {
		p.Applied.Store(uint64(to))
	}
	return err
}

func (l *Log) applyRecord(r Record) error {
	// Its writer cannot leave, and discard its drafts, while we hold this.
	l.ownMu.Lock()
	c := l.own[r.Pos]
	if c != nil && len(c.Ops) == len(r.Ops) { // else it was voided
		r = c.Record
		c.naming.Lock()
		defer c.naming.Unlock()
	}
	l.ownMu.Unlock()

	for _, op := range r.Ops {
		if err := l.applyOp(op); err != nil {
			return fmt.Errorf("cannot make %s: %w", l.dir.Path(op.Version), err)
		}
	}
	return nil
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

func (l *Log) disown(c *commit) {
	l.ownMu.Lock()
	delete(l.own, c.Pos)
	l.ownMu.Unlock()
	c.naming.Lock()
	c.naming.Unlock() //nolint:staticcheck // only to wait for applyRecord
}
