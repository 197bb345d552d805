package wal

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/fsjournal/fsjournal/lockfile"
)

// briefWait is how long GC waits for another commit, whose process may be paused.
const briefWait = time.Second

type impatientKey struct{}

// impatient makes each wait under ctx fail with [lockfile.ErrBusy] after
// briefWait. The work between the waits takes as long as it needs.
func impatient(ctx context.Context) context.Context {
	return context.WithValue(ctx, impatientKey{}, true)
}

// await runs one wait, which must end with its context.
func await(ctx context.Context, wait func(context.Context) error) error {
	if ctx.Value(impatientKey{}) == nil {
		return wait(ctx)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, briefWait, lockfile.ErrBusy)
	defer cancel()
	err := wait(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		return context.Cause(ctx)
	}
	return err
}

// rounds lets one goroutine do a piece of work for all that are waiting for it.
type rounds struct {
	mu      sync.Mutex
	running chan struct{} // closed when the current round ends
}

// until returns once done holds, running work whenever nobody else is.
func (r *rounds) until(ctx context.Context, done func() bool, work func(context.Context) error) error {
	for !done() {
		r.mu.Lock()
		if running := r.running; running != nil {
			r.mu.Unlock()
			if err := awaitClosed(ctx, running); err != nil {
				return err
			}
			continue
		}
		running := make(chan struct{})
		r.running = running
		r.mu.Unlock()

		err := work(ctx)

		r.mu.Lock()
		r.running = nil
		r.mu.Unlock()
		close(running)
		if err != nil && !done() {
			return err
		}
	}
	return nil
}

func awaitClosed(ctx context.Context, ch <-chan struct{}) error {
	return await(ctx, func(ctx context.Context) error {
		select {
		case <-ch:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}
