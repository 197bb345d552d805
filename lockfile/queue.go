package lockfile

import (
	"context"
	"sync"
)

// turn is a first-come, first-served mutex whose wait can be cancelled.
type turn chan struct{}

func newTurn() turn { return make(turn, 1) }

func (t turn) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	default:
	}
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t turn) give() { <-t }

// queueSet has a queue for each path that some goroutine holds or wants.
type queueSet struct {
	mu     sync.Mutex
	byPath map[string]*queue
}

type queue struct {
	turn    turn
	members int
}

var queues = queueSet{byPath: map[string]*queue{}}

func (s *queueSet) wait(ctx context.Context, path string) (leave func(), err error) {
	s.mu.Lock()
	q := s.byPath[path]
	if q == nil {
		q = &queue{turn: newTurn()}
		s.byPath[path] = q
	}
	q.members++
	s.mu.Unlock()

	quit := func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		q.members--
		if q.members == 0 {
			delete(s.byPath, path)
		}
	}
	if err := q.turn.take(ctx); err != nil {
		quit()
		return nil, err
	}
	return func() { q.turn.give(); quit() }, nil
}
