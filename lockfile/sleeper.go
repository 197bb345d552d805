package lockfile

import (
	"context"
	"sync"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// sleeper waits in the kernel for one file's exclusive lock, for one caller at a time. The system
// call cannot be cancelled, so a goroutine makes it. If its caller gives up, it serves the next.
type sleeper struct {
	mu      sync.Mutex
	waiting bool        // the goroutine is blocked on the lock
	taker   chan locked // where it is to pass the lock; nil if its caller has given up
}

type locked struct {
	file vfs.File
	err  error
}

// lock takes over a handle on the file, and returns one that holds the lock. It calls done
// when it no longer needs the handle that it was given, which may be after it has returned.
func (s *sleeper) lock(ctx context.Context, file vfs.File, done func()) (vfs.File, error) {
	taker := make(chan locked, 1)
	s.mu.Lock()
	wasWaiting := s.waiting
	s.waiting, s.taker = true, taker
	s.mu.Unlock()
	if wasWaiting {
		_ = file.Close() // it holds no lock
		done()
	} else {
		go s.wait(file, done)
	}
	select {
	case got := <-taker:
		return got.file, got.err
	case <-ctx.Done():
	}
	s.mu.Lock()
	passed := s.taker == nil
	s.taker = nil
	s.mu.Unlock()
	if !passed {
		return nil, ctx.Err()
	}
	got := <-taker
	return got.file, got.err
}

func (s *sleeper) wait(file vfs.File, done func()) {
	defer done()
	err := file.Lock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.taker == nil || err != nil {
		_ = file.Close() // which drops the lock, whatever it returns
		file = nil
	}
	if s.taker != nil {
		s.taker <- locked{file, err}
	}
	s.waiting, s.taker = false, nil
}
