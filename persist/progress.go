package persist

import (
	"context"
	"errors"
	"io"
)

// Progress hears how many bytes of some long work are done. It may be nil.
// Calls come one at a time, but not always on the goroutine that began the work.
type Progress func(done, total int64)

// meter reports progress.
type meter struct {
	progress    Progress
	done, total int64
}

func (m *meter) add(n int64) {
	m.done += n
	if m.progress != nil {
		m.progress(min(m.done, m.total), m.total)
	}
}

func (m *meter) Write(p []byte) (int, error) {
	m.add(int64(len(p)))
	return len(p), nil
}

func (m *meter) counting(r io.Reader) io.Reader { return io.TeeReader(r, m) }

// withProgress gives work a [Progress] that can neither hold up Close nor leave work
// half undone. If the caller's stalls or panics, work's context ends, and a panic goes
// on once work has cleared up.
func (db *DB) withProgress(ctx context.Context, progress Progress, work func(context.Context, Progress) error) error {
	if progress == nil {
		return work(ctx, nil)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var panicked any
	err := work(ctx, func(done, total int64) {
		if ctx.Err() != nil {
			return
		}
		defer func() {
			panicked = recover()
			if panicked != nil {
				cancel(nil)
			}
		}()
		if err := db.callBack(ctx, func() { progress(done, total) }); err != nil {
			cancel(err)
		}
	})
	if panicked != nil {
		panic(panicked)
	}
	if errors.Is(err, context.Canceled) && errors.Is(context.Cause(ctx), ErrClosed) {
		return ErrClosed
	}
	return err
}
