package crashtest

import (
	"sync"
	"sync/atomic"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
)

// Trap stops a simulated process at one call. Kill the process then, or let
// others work while it is paused.
type Trap struct {
	match    func(simfs.Call) bool
	taken    atomic.Bool
	sprung   chan struct{}
	released chan struct{}
	// Release lets the call go on. It may be called more than once.
	Release func()
	// Call is the call that the trap stopped, if it has stopped one.
	Call simfs.Call
}

// NewTrap returns a trap for the first call that matches.
func NewTrap(match func(simfs.Call) bool) *Trap {
	t := &Trap{match: match, sprung: make(chan struct{}), released: make(chan struct{})}
	t.Release = sync.OnceFunc(func() { close(t.released) })
	return t
}

// Nth matches the nth call, counted from 0.
func Nth(n int) func(simfs.Call) bool {
	var seen atomic.Int64
	return func(simfs.Call) bool { return seen.Add(1) == int64(n)+1 }
}

// Hook is the trap's [simfs.Hook].
func (t *Trap) Hook(c simfs.Call) error {
	if !t.taken.Load() && t.match(c) && t.taken.CompareAndSwap(false, true) {
		t.Call = c
		close(t.sprung)
		<-t.released
	}
	return nil
}

// Run starts op, and waits until the trap has stopped it or it has ended. Calling finish releases the
// trap and waits for op's result.
func (t *Trap) Run(op func() error) (sprung bool, finish func() error) {
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		err = Guard(op)
	}()
	select {
	case <-t.sprung:
		sprung = true
	case <-done:
		t.Release()
	}
	return sprung, func() error {
		t.Release()
		<-done
		return err
	}
}
