package queue

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/fsjournal/fsjournal/persist"
)

// consumers has a *consumer for each open *persist.DB that has a queue.
var consumers sync.Map

// consumer is an open store, seen as the holder of jobs. They all stop when its process does,
// whichever queue they are from.
type consumer struct {
	db       *persist.DB
	register func() error    // with the store, once
	closing  context.Context // ends when the store begins to close
	claiming sync.RWMutex    // read-locked while a job is being locked and added to held

	held       sync.Map // has *Job keys
	hasSuspect atomic.Bool
	classes    sync.Map // from a class to its *shared
}

// shared is what all Queues of one class have in common within an open store.
type shared struct {
	*consumer
	class   string
	clock   clock
	strays  strays
	skipped skipList
	heldIDs sync.Map // lets a scan pass over the jobs that this store holds or is locking, without a look at their locks

	turn  chan struct{} // held by the one waiting consumer that looks for jobs
	woken chan struct{}
	watch sync.Once
}

func sharedState(db *persist.DB, class string) (*shared, error) {
	closing, stop := context.WithCancel(context.Background())
	fresh := &consumer{db: db, closing: closing}
	fresh.register = sync.OnceValue(func() error {
		return db.OnClose(func() error {
			stop()
			defer consumers.Delete(db)
			return fresh.releaseAll()
		})
	})
	found, _ := consumers.LoadOrStore(db, fresh)
	c := found.(*consumer)
	if err := c.register(); err != nil {
		consumers.Delete(db)
		return nil, err
	}
	s, _ := c.classes.LoadOrStore(class, &shared{
		consumer: c, class: class, clock: clock{read: db.Now},
		turn: make(chan struct{}, 1), woken: make(chan struct{}, 1),
	})
	return s.(*shared), nil
}

// whileOpen calls claim, unless the store is closing. Close hands back any job that claim adds to held.
func (c *consumer) whileOpen(claim func() error) error {
	c.claiming.RLock()
	defer c.claiming.RUnlock()
	if c.closing.Err() != nil {
		return persist.ErrClosed
	}
	return claim()
}

// releaseAll hands back the jobs that are held when the store closes.
func (c *consumer) releaseAll() (err error) {
	// A deferred Close also runs when a job panics. That attempt must count, or the job would
	// crash its program for ever.
	if panicking() {
		return nil
	}
	c.claiming.Lock()
	c.claiming.Unlock() //nolint:staticcheck // this waits for the claims under way
	for job := range c.held.Range {
		err = errors.Join(err, job.(*Job).releaseIfHeld())
	}
	return err
}

// panicking reports whether its goroutine is running deferred calls for a panic. Unlike
// recover, it works at any depth and leaves the panic alone.
func panicking() bool {
	callers := make([]uintptr, 64)
	frames := runtime.CallersFrames(callers[:runtime.Callers(0, callers)])
	for {
		frame, more := frames.Next()
		if frame.Function == "runtime.gopanic" {
			return true
		}
		if !more {
			return false
		}
	}
}

// wake has the waiting consumer look for a job.
func (s *shared) wake() {
	select {
	case s.woken <- struct{}{}:
	default:
	}
}

// startWatching has any process's change to the class call wake, until the store closes.
// If the watch fails, the waiting consumer still polls.
func (s *shared) startWatching() {
	s.watch.Do(func() {
		changes := s.db.Watch(s.closing, s.class, "", persist.Version{})
		go func() {
			for _, err := range changes {
				if err != nil && s.closing.Err() == nil {
					s.db.Logger().Warn("a queue cannot be watched, and is polled instead", "queue", s.class, "error", err)
				}
				s.wake()
			}
		}()
	})
}
