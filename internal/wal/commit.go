package wal

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/fsjournal/fsjournal/internal/groupcommit"
)

// Write commits what plan returns, and returns once that is durable and
// visible. An error either matches [ErrUnknownOutcome] or means that nothing was
// written. Once the record is appended, it goes on for a second after the context has ended.
func (l *Log) Write(ctx context.Context, plan Plan) error {
	// No record is added behind one that cannot be applied, since it could not be applied either.
	if l.dir.Page().ApplyFailed.Load() {
		if err := l.Sync(ctx); err != nil {
			return fmt.Errorf("an earlier write is unfinished: %w", err)
		}
	}
	w := untilCanceled(ctx)
	c, err := l.append(w, plan)
	if err != nil {
		return err
	}
	if len(c.Ops)+len(c.Notes) == 0 {
		// The plan may have relied on records that a power cut could take back.
		return l.flushAndApply(w, c.End)
	}
	defer l.forgetOwn(c)
	l.stampDrafts(c)
	err = l.flushAndApply(w, c.End)
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		// Only a process that is paused, or a disk that has stalled, takes longer.
		err = l.flushAndApply(briefly(context.Background()), c.End)
		if errors.Is(err, ErrTryLater) {
			err = fmt.Errorf("another writer is stalled or paused: %w", ctx.Err())
		}
	}
	if err == nil && c.lostRecords != l.dir.Page().LostRecords.Load() {
		err = errors.New("a failed flush lost a part of the commit log")
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
	}
	return nil
}

// Sync makes all that has been logged durable and visible, dead writers' records too.
func (l *Log) Sync(ctx context.Context) error {
	w := untilCanceled(ctx)
	if err := l.lockAppend(w); err != nil {
		return err
	}
	tail := l.tail()
	l.appendLock.Unlock()
	return l.flushAndApply(w, tail)
}

func (l *Log) flushAndApply(w waiter, upTo Pos) error {
	if upTo.offset() == 0 && l.applied() == l.endOf(upTo.gen()-1) {
		return l.dir.Err() // the new generation has no records yet
	}
	err := l.share(w, &l.flushing, func() bool { return l.flushed() >= upTo }, func() error { return l.flush(w, upTo) })
	if err != nil {
		return err
	}
	return l.share(w, &l.applying, func() bool { return l.applied() >= upTo }, func() error { return l.apply(w, upTo) })
}

// share returns once a step is done, and takes it for every waiting goroutine if no other is.
func (l *Log) share(w waiter, group *groupcommit.Group, done func() bool, step func() error) error {
	err := w.wait(func(ctx context.Context) error {
		return group.Until(ctx, func() bool { return done() || l.dir.Err() != nil }, step)
	})
	return cmp.Or(l.dir.Err(), err)
}
