package queue_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/queue"
)

// run starts Run, and returns once its workers have had some time.
func (b *box) run(ctx context.Context, workers int, handle func(context.Context, *queue.Job) error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- b.Run(ctx, workers, handle) }()
	time.Sleep(time.Second)
	return result
}

func TestRunGivesEachJobItsOutcome(t *testing.T) {
	onBox(t, nil, func(t *testing.T, b *box) {
		put(t, b.Queue, "interrupted", "ends late", "ok", "fails", "panics", "retries", "commits")
		ctx, stop := context.WithCancel(t.Context())
		result := b.run(ctx, 3, func(ctx context.Context, job *queue.Job) error {
			switch job.String() {
			case "interrupted":
				<-ctx.Done()
				return ctx.Err()
			case "ends late":
				<-ctx.Done()
				time.Sleep(time.Second)
			case "fails":
				return errOffline
			case "panics":
				panic("a bug")
			case "retries":
				return job.Retry(ctx, errOffline, day)
			case "commits":
				return b.db.Transact(ctx, func(tx *persist.Tx) error { return b.In(tx).Ack(ctx, job) })
			}
			return nil
		})
		stop()
		require.NoError(t, <-result)
		var left []string
		for _, j := range list(t, b.Queue) {
			left = append(left, fmt.Sprintf("%s|%d|%t|%s", j.Data, j.Attempts, j.Taken, j.Error))
		}
		assert.Equal(t, []string{"interrupted|0|false|", "fails|1|false|the network is down", "panics|1|false|panic: a bug", "retries|1|false|the network is down"}, left)
	})
}

func TestRunUsesAllItsWorkersAndEndsWithTheStore(t *testing.T) {
	onBox(t, nil, func(t *testing.T, b *box) {
		var running atomic.Int32
		result := b.run(t.Context(), 4, func(ctx context.Context, _ *queue.Job) error {
			running.Add(1)
			<-ctx.Done()
			return ctx.Err()
		})
		put(t, b.another().Queue, "a", "b", "c", "d", "e")
		time.Sleep(time.Second)
		assert.EqualValues(t, 4, running.Load())
		require.NoError(t, b.db.Close())
		require.ErrorIs(t, <-result, persist.ErrClosed)
		b.start()
		for _, value := range []string{"a", "b", "c", "d", "e"} {
			b.take(value, 1)
		}
		require.ErrorContains(t, b.Run(t.Context(), 0, nil), "at least one worker")
	})
}

func TestJobsThatFailOnAFullDiskDrainLater(t *testing.T) {
	onBox(t, nil, func(t *testing.T, b *box) {
		const jobs = 100 // their states do not all fit in the reserve
		for i := range jobs {
			b.put(fmt.Sprint(i), queue.Unique(fmt.Sprint(i)))
		}
		unwanted := []string{b.put("removed", queue.Delay(day))}
		require.NoError(t, b.db.Checkpoint(t.Context()))
		b.disk.SetCapacity(b.disk.Used())

		var online atomic.Bool
		var failed, done atomic.Int32
		ctx, stop := context.WithCancel(t.Context())
		result := b.run(ctx, 1, func(context.Context, *queue.Job) error {
			if !online.Load() {
				failed.Add(1)
				return errOffline
			}
			done.Add(1)
			return nil
		})
		assert.GreaterOrEqual(t, failed.Load(), int32(jobs))
		for range 20 { // a producer that goes on trying must not get the room that consumers need
			if id, err := b.Put(ctx, "late", queue.Delay(day)); err == nil {
				unwanted = append(unwanted, id)
			}
			time.Sleep(time.Second)
		}
		assert.LessOrEqual(t, failed.Load(), int32(6*jobs), "the waits grow")
		online.Store(true)
		b.advance(time.Hour)
		time.Sleep(20 * time.Second)
		stop()
		require.NoError(t, <-result)
		assert.EqualValues(t, jobs, done.Load())
		for _, id := range unwanted {
			require.NoError(t, b.Remove(t.Context(), id))
		}
		b.requireClean()
	})
}
