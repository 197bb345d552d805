package groupcommit

import (
	"context"
	"runtime"
	"sync"
)

// Queue is a [Group] whose callers bring items. Those that arrive during one round
// are committed together in the next. The zero Queue is ready to use.
type Queue[T any] struct {
	group       Group
	lastCallers int // in the previous batch; only a leader uses it

	mu   sync.Mutex
	open *batch[T] // the batch that new callers join
}

type batch[T any] struct {
	items   []T
	callers int
	ctx     context.Context
	cancel  context.CancelFunc
	done    chan struct{}
	err     error
}

// Commit adds items to the next batch, and returns what the leader's commit returned for it.
//
// If any caller's context ends, the whole batch is cancelled, so that each caller learns
// the true outcome promptly. A batch that never reached commit fails with [context.Canceled].
func (q *Queue[T]) Commit(ctx context.Context, items []T, commit func(context.Context, []T) error) error {
	b, first := q.join(items)
	defer context.AfterFunc(ctx, b.cancel)()
	if first {
		q.lead(b, commit)
	}
	<-b.done
	return b.err
}

func (q *Queue[T]) join(items []T) (b *batch[T], first bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	first = q.open == nil
	if first {
		q.open = &batch[T]{done: make(chan struct{}), err: context.Canceled}
		q.open.ctx, q.open.cancel = context.WithCancel(context.Background())
	}
	q.open.items = append(q.open.items, items...)
	q.open.callers++
	return q.open, first
}

func (q *Queue[T]) lead(b *batch[T], commit func(context.Context, []T) error) {
	finished := false
	finish := func() {
		defer close(b.done) // within the round, so that the batch's callers can join the next one
		defer b.cancel()
		q.mu.Lock()
		q.open, finished = nil, true
		q.mu.Unlock()
		if b.ctx.Err() == nil {
			b.err = commit(b.ctx, b.items)
		}
	}
	err := q.group.Until(b.ctx, func() bool { return finished }, func() error {
		q.yieldToCallers(b)
		finish()
		return nil
	})
	if err != nil {
		finish()
	}
}

// yieldToCallers lets runnable goroutines join b, for as long as more of them do.
// Busy callers would otherwise split into two batches that take turns.
func (q *Queue[T]) yieldToCallers(b *batch[T]) {
	const maxYields = 8
	callers := func() int {
		q.mu.Lock()
		defer q.mu.Unlock()
		return b.callers
	}
	now := callers()
	for before, yields := 0, 0; now > before && q.lastCallers+now > 2 && yields < maxYields; yields++ {
		runtime.Gosched()
		before, now = now, callers()
	}
	q.lastCallers = now
}
