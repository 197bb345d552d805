package store

import (
	"slices"
	"sync"
)

// closeHooks are the functions that [Store.Close] calls first.
type closeHooks struct {
	mu    sync.Mutex
	funcs []func() error
	begun bool
}

// OnClose has Close call fn before it refuses any call. The last to be added runs first.
func (s *Store) OnClose(fn func() error) error {
	h := &s.closeHooks
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.begun {
		return ErrClosed
	}
	h.funcs = append(h.funcs, fn)
	return nil
}

func (h *closeHooks) run() (errs []error) {
	h.mu.Lock()
	h.begun = true
	h.mu.Unlock()
	for _, fn := range slices.Backward(h.funcs) {
		errs = append(errs, fn())
	}
	return errs
}
