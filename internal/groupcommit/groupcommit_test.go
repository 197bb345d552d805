package groupcommit_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/fsjournal/fsjournal/internal/groupcommit"
)

func TestWaiterTakesOverFromFailedLeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g groupcommit.Group
		var rounds atomic.Int32
		done := func() bool { return rounds.Load() > 0 }
		release, failure := make(chan struct{}), errors.New("failure")
		go func() {
			assert.Equal(t, failure, g.Until(t.Context(), func() bool { return false }, func() error { <-release; return failure }))
		}()
		synctest.Wait()

		ctx, cancel := context.WithCancelCause(t.Context())
		cancel(assert.AnError)
		assert.Equal(t, assert.AnError, g.Until(ctx, done, func() error { rounds.Add(1); return nil }))

		go func() { assert.NoError(t, g.Until(t.Context(), done, func() error { rounds.Add(1); return nil })) }()
		synctest.Wait()
		assert.Zero(t, rounds.Load())
		close(release)
		synctest.Wait()
		assert.EqualValues(t, 1, rounds.Load())
	})
}

func TestCallersShareTheNextBatchUnlessOneCancels(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q groupcommit.Queue[int]
		var batches [][]int
		release := make(chan struct{})
		start := func(ctx context.Context, item int, want error) {
			go func() {
				assert.Equal(t, want, q.Commit(ctx, []int{item}, func(_ context.Context, items []int) error {
					batches = append(batches, items)
					<-release
					return nil
				}))
			}()
			synctest.Wait()
		}
		ctx, cancel := context.WithCancel(t.Context())
		start(t.Context(), 1, nil)
		start(t.Context(), 2, context.Canceled)
		start(ctx, 3, context.Canceled)
		cancel()
		synctest.Wait()
		start(t.Context(), 4, nil)
		start(t.Context(), 5, nil)
		close(release)
		synctest.Wait()
		assert.Equal(t, [][]int{{1}, {4, 5}}, batches)
	})
}
