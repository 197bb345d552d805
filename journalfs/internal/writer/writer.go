// Package writer makes every change to a journal's entries: appending, packing and erasing.
//
// Each change is one atomic commit that fails if the manifest has changed since it was read. No key is recorded
// twice, no position is reused, and a call that failed or was interrupted can be repeated.
package writer

import (
	"context"
	"errors"
	"time"

	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
	"github.com/fsjournal/fsjournal/persist"
)

// Open checks the manifest. If the store is writable, it forbids expiry and starts packing.
func Open(store *segment.Store, rules Rules) (*Writer, error) {
	w := &Writer{Packer: &Packer{Store: store, packingDue: make(chan struct{}, 1)}, rules: rules, withTurn: make(chan struct{}, 1)}
	stored, err := w.Fetch(w.Life, segment.ManifestKey)
	if err != nil {
		return nil, err
	}
	m, err := w.ParseManifest(stored)
	if err != nil || w.DB.ReadOnly() {
		return w, err
	}
	if stored.Exists() {
		w.keepReserve(&m, nil)
	}
	if err := w.MakePermanent(w.Life); err != nil {
		return nil, err
	}
	w.packing.Go(w.packInBackground)
	return w, nil
}

// Close waits for packing to finish, and closes the keyspace. The store's Life must have ended.
func (w *Writer) Close() error {
	w.packing.Wait()
	return w.Store.Close()
}

// AppendTogether appends requests in one commit with those of other goroutines.
func (w *Writer) AppendTogether(ctx context.Context, requests []*Request) error {
	for ctx.Err() == nil {
		err := w.queue.Commit(ctx, requests, func(ctx context.Context, all []*Request) error {
			return w.Append(ctx, &Job{Requests: all})
		})
		// If another caller cancelled the batch before it was written, join the next one.
		if !errors.Is(err, context.Canceled) || errors.Is(err, persist.ErrUnknownOutcome) {
			return err
		}
	}
	return ctx.Err()
}

// AppendWith appends a request and commits b with it.
func (w *Writer) AppendWith(ctx context.Context, requests []*Request, b *persist.Batch) error {
	// Taking turns only avoids lost races. The current holder may be waiting for a key that this
	// caller has locked, so go ahead after a timeout.
	const longestWait = 250 * time.Millisecond
	select {
	case w.withTurn <- struct{}{}:
		defer func() { <-w.withTurn }()
	case <-time.After(longestWait):
	case <-ctx.Done():
		return ctx.Err()
	}
	return w.Append(ctx, &Job{Requests: requests, with: b})
}
