// Package groupcommit lets concurrent callers share one expensive step, such as an fsync.
//
// One caller at a time, the leader, runs the step in its own goroutine while the
// others wait. If the leader fails or panics, the next caller takes over.
package groupcommit

import (
	"context"
	"sync"
)

// Group runs one round of work at a time. The zero Group is ready to use.
type Group struct {
	mu      sync.Mutex
	running bool
	ended   chan struct{} // made by the first waiter, and closed when the round ends
}

// Until returns nil once done reports true. Until then it waits for the round in
// progress, or runs work itself if there is none. An error from work goes to this
// caller only. ctx limits the waiting, not the work, and its cause is the error.
func (g *Group) Until(ctx context.Context, done func() bool, work func() error) error {
	for !done() {
		ended, err := g.tryLead(work)
		if err != nil && !done() {
			return err
		}
		if ended == nil {
			continue
		}
		select {
		case <-ended:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// tryLead runs work, or returns a channel that closes when the round in progress ends.
func (g *Group) tryLead(work func() error) (<-chan struct{}, error) {
	g.mu.Lock()
	if g.running {
		defer g.mu.Unlock()
		if g.ended == nil {
			g.ended = make(chan struct{})
		}
		return g.ended, nil
	}
	g.running = true
	g.mu.Unlock()
	defer g.endRound()
	return nil, work()
}

func (g *Group) endRound() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ended != nil {
		close(g.ended)
	}
	g.running, g.ended = false, nil
}
