package journalfs

import (
	"context"
	"errors"
	"runtime"
	"sync"

	"github.com/fsjournal/fsjournal/persist"
)

// groupCommit lets the callers that arrive during one append share the next.
type groupCommit struct {
	turn        chan struct{} // held by the group that is writing
	lastCallers int           // of the group before; guarded by turn

	mu      sync.Mutex
	forming *group
}

type group struct {
	requests []*request
	callers  int
	ctx      context.Context
	abandon  context.CancelFunc
	done     chan struct{}
	err      error
}

// appendTogether appends requests along with those of other goroutines.
func (j *Journal) appendTogether(ctx context.Context, requests []*request) error {
	for ctx.Err() == nil {
		g, leads := j.groups.join(requests)
		// A caller that gives up takes the whole group along, unless that is
		// already being logged. So each one learns its true outcome, and
		// promptly; the others form a new group.
		stop := context.AfterFunc(ctx, g.abandon)
		if leads {
			j.lead(g)
		}
		<-g.done
		stop()
		if !errors.Is(g.err, context.Canceled) || errors.Is(g.err, persist.ErrUnknownOutcome) {
			return g.err
		}
	}
	return ctx.Err()
}

func (c *groupCommit) join(requests []*request) (g *group, leads bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	leads = c.forming == nil
	if leads {
		c.forming = &group{done: make(chan struct{}), err: context.Canceled}
		c.forming.ctx, c.forming.abandon = context.WithCancel(context.Background())
	}
	c.forming.requests = append(c.forming.requests, requests...)
	c.forming.callers++
	return c.forming, leads
}

func (j *Journal) lead(g *group) {
	c := &j.groups
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }() // after waking the group, so that its callers can join the next
		c.gather(g)
	case <-g.ctx.Done():
	}
	defer close(g.done)
	defer g.abandon()
	c.mu.Lock()
	c.forming = nil
	c.mu.Unlock()
	if g.ctx.Err() == nil {
		g.err = j.append(g.ctx, &appendJob{requests: g.requests})
	}
}

// gather lets goroutines that are ready to run join g, for as long as they do.
// Busy callers would otherwise split into two groups that take turns.
func (c *groupCommit) gather(g *group) {
	const maxYields = 8
	callers := func() int {
		c.mu.Lock()
		defer c.mu.Unlock()
		return g.callers
	}
	now := callers()
	for before, yields := 0, 0; now > before && c.lastCallers+now > 2 && yields < maxYields; yields++ {
		runtime.Gosched()
		before, now = now, callers()
	}
	c.lastCallers = now
}
