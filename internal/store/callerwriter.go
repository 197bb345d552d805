package store

import (
	"context"
	"io"
)

// CallerWriter returns a writer that writes to the caller's through [Store.callBack], so that one
// that stalls holds up neither Close nor the end of ctx.
func (s *Store) CallerWriter(ctx context.Context, w io.Writer) io.Writer {
	return &callerWriter{ctx: ctx, store: s, writer: w}
}

type callerWriter struct {
	ctx    context.Context
	store  *Store
	writer io.Writer
	buffer []byte // a stalled writer keeps it
	err    error
}

func (w *callerWriter) Write(p []byte) (int, error) {
	if w.err != nil {
		return 0, w.err
	}
	w.buffer = append(w.buffer[:0], p...)
	var n int
	var writeErr error
	w.err = w.store.callBack(w.ctx, func() { n, writeErr = w.writer.Write(w.buffer) })
	if w.err != nil {
		return 0, w.err
	}
	w.err = writeErr
	return n, writeErr
}
