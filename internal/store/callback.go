package store

import (
	"context"
	"io"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"
)

// How long the caller's code may go on once its context has ended, or Close has
// been called. Code that is not stalled returns within these, and so is never
// still running when the call that was given it returns.
const (
	cancelGrace = 100 * time.Millisecond
	closeGrace  = time.Second
)

// callBack runs the caller's code from a call that keeps the store open. If that
// stalls while ctx ends or the store closes, it is left running on a goroutine of
// its own, and callBack fails. A panic in it is passed on.
func (s *Store) callBack(ctx context.Context, code func()) error {
	var returned bool
	var panicked any
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() {
			panicked = recover()
			if panicked != nil { // the panic that is passed on has another stack
				s.Logger.Error("a callback panicked", "store", s.Dir.Root, "panic", panicked, "stack", string(debug.Stack()))
			}
		}()
		code()
		returned = true
	}()

	var grace <-chan time.Time
	var cause error
	select {
	case <-done:
	case <-ctx.Done():
		grace, cause = time.After(cancelGrace), ctx.Err()
	case <-s.closing.Done():
		grace, cause = time.After(closeGrace), ErrClosed
	}
	select {
	case <-done:
	case <-grace:
		return cause
	}
	if panicked != nil {
		panic(panicked)
	}
	if !returned {
		runtime.Goexit()
	}
	return nil
}

// callerReader reads the caller's reader through [Store.callBack].
type callerReader struct {
	ctx       context.Context
	store     *Store
	reader    io.Reader
	err       error
	abandoned atomic.Bool
}

var readBuffers = sync.Pool{New: func() any { return new([256 << 10]byte) }}

// Read fills p if it can, so that a reader that gives little at a time costs no
// more goroutines. It reads into a buffer of its own, which a stalled reader keeps.
func (r *callerReader) Read(p []byte) (int, error) {
	if r.err != nil {
		return 0, r.err
	}
	buffer := readBuffers.Get().(*[256 << 10]byte)
	space := buffer[:min(len(p), len(buffer))]
	var filled int
	var readErr error
	r.err = r.store.callBack(r.ctx, func() {
		for filled < len(space) && readErr == nil && !r.abandoned.Load() {
			var n int
			n, readErr = r.reader.Read(space[filled:])
			filled += n
			if readErr == nil {
				readErr = r.ctx.Err()
			}
			if filled > 0 && r.store.closing.Err() != nil {
				break // from here on, each Read has its own time limit
			}
		}
	})
	if r.err != nil {
		r.abandoned.Store(true)
		if stream, ok := r.reader.(*Rewindable); ok {
			stream.abandoned = true
		}
		return 0, r.err
	}
	defer readBuffers.Put(buffer)
	r.err = readErr
	return copy(p, space[:filled]), readErr
}
