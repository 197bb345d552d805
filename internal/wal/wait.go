package wal

import (
	"context"
	"errors"
	"time"
)

// ErrTryLater means that a step was not taken, because another process is in the way
// or a checkpoint must come first.
var ErrTryLater = errors.New("the commit log is busy")

// briefWait is how long background work waits for another process, which may be paused.
const briefWait = time.Second

// waiter says how long a step may wait for others. The work between its waits takes as
// long as it needs.
type waiter struct {
	ctx   context.Context
	brief bool // each wait fails with ErrTryLater after briefWait
}

func untilCanceled(ctx context.Context) waiter { return waiter{ctx: ctx} }
func briefly(ctx context.Context) waiter       { return waiter{ctx, true} }

// wait runs one wait, which must end with its context.
func (w waiter) wait(wait func(context.Context) error) error {
	ctx := w.ctx
	if w.brief {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, briefWait, ErrTryLater)
		defer cancel()
	}
	err := wait(ctx)
	if err != nil && w.ctx.Err() != nil && errors.Is(err, context.Cause(w.ctx)) {
		return w.ctx.Err()
	} else if w.brief && errors.Is(err, context.DeadlineExceeded) {
		return context.Cause(ctx)
	}
	return err
}
