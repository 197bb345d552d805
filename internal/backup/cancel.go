package backup

import (
	"context"
	"io"
)

// unlessCanceled runs code that may block for ever. If ctx ends first, the code is left running on a
// goroutine of its own. A panic in it is passed on.
func unlessCanceled(ctx context.Context, code func()) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	done := make(chan any, 1)
	go func() {
		defer func() { done <- recover() }()
		code()
	}()
	select {
	case panicked := <-done:
		if panicked != nil {
			panic(panicked)
		}
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// cancelableReader fails when its context ends, even if the stream is blocked.
type cancelableReader struct {
	ctx    context.Context
	stream io.Reader
	buffer [256 << 10]byte // a blocked stream keeps it
}

func (r *cancelableReader) Read(p []byte) (int, error) {
	var n int
	var readErr error
	space := r.buffer[:min(len(p), len(r.buffer))]
	if err := unlessCanceled(r.ctx, func() { n, readErr = r.stream.Read(space) }); err != nil {
		return 0, err
	}
	return copy(p, space[:n]), readErr
}
