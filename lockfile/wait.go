package lockfile

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// Poll calls try until it returns anything but [ErrBusy], or ctx ends. A wait
// in the kernel could not be cancelled, and would pin a thread.
func Poll(ctx context.Context, try func() error) error {
	const first, short, longest = 20 * time.Microsecond, time.Millisecond, 2 * time.Millisecond
	for pause := first; ; pause = min(2*pause, longest) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := try(); !errors.Is(err, ErrBusy) {
			return err
		}
		if pause < short {
			vfs.Pause(pause)
		} else {
			time.Sleep(pause)
		}
	}
}

// A process that takes a lock again as soon as it has released it would keep
// those who poll out for ever. So one who has waited long dates the lock file a
// little ahead, and whoever has not waited as long stands back meanwhile.
const (
	starving = 100 * time.Millisecond
	plea     = 10 * time.Millisecond
)

func tryFairly(path string, mode Mode, starved bool) (*Lock, error) {
	l, err := Try(path, mode)
	if starved && errors.Is(err, ErrBusy) {
		redate(path, plea)
	}
	if err != nil {
		return nil, err
	}
	if ahead := time.Until(time.Unix(0, l.info.ModTime)); ahead <= 0 || ahead > plea {
		return l, nil
	} else if starved {
		redate(path, 0)
		return l, nil
	}
	return nil, cmp.Or(l.Release(), ErrBusy)
}

// redate may fail, as on another user's file. The lock is then only less fair.
func redate(path string, ahead time.Duration) {
	if f, err := vfs.At(path).OpenRW(path); err == nil { // Windows sets no time through a read-only handle
		_ = f.SetModTime(time.Now().Add(ahead))
		_ = f.Close()
	}
}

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
