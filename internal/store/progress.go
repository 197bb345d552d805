package store

import (
	"context"
	"errors"
	"io"
)

// Meter reports progress.
type Meter struct {
	progress    func(done, total int64)
	done, Total int64
}

// Wanted reports whether anyone hears of the progress, so that the total is worth working out.
func (m *Meter) Wanted() bool { return m.progress != nil }

// Add counts bytes as done.
func (m *Meter) Add(n int64) {
	m.done += n
	if m.progress != nil {
		m.progress(min(m.done, m.Total), m.Total)
	}
}

func (m *Meter) Write(p []byte) (int, error) {
	m.Add(int64(len(p)))
	return len(p), nil
}

// Counting returns a reader that counts what is read from r.
func (m *Meter) Counting(r io.Reader) io.Reader { return io.TeeReader(r, m) }

// WithMeter gives work a Meter whose progress function can neither hold up Close nor leave work
// half undone. If the caller's stalls or panics, work's context ends, and a panic goes
// on once work has cleared up.
func (s *Store) WithMeter(ctx context.Context, progress func(done, total int64), work func(context.Context, *Meter) error) error {
	if progress == nil {
		return work(ctx, new(Meter))
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var panicked any
	err := work(ctx, &Meter{progress: func(done, total int64) {
		if ctx.Err() != nil {
			return
		}
		defer func() {
			panicked = recover()
			if panicked != nil {
				cancel(nil)
			}
		}()
		if err := s.callBack(ctx, func() { progress(done, total) }); err != nil {
			cancel(err)
		}
	}})
	if panicked != nil {
		panic(panicked)
	}
	if errors.Is(err, context.Canceled) && errors.Is(context.Cause(ctx), ErrClosed) {
		return ErrClosed
	}
	return err
}
