package queue_test

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/queue"
)

func TestJobsAreTakenAsTheyBecomeDue(t *testing.T) {
	onBox(t, nil, func(t *testing.T, b *box) {
		b.put("retried")
		require.NoError(t, b.take("retried", 1).Retry(t.Context(), errOffline, 90*time.Minute))
		b.put("never", queue.Delay(math.MaxInt64))
		b.put("in two hours", queue.Delay(2*time.Hour))
		b.put("in one", queue.Delay(time.Hour))
		b.put("also in one", queue.Delay(time.Hour))
		b.advance(time.Hour - time.Nanosecond)
		b.requireNoneReady()
		b.advance(time.Minute)
		b.put("put between")
		b.advance(time.Hour)
		b.put("put last", queue.Delay(-time.Hour))
		b.restart()
		assert.Equal(t, []string{"in one", "also in one", "put between", "retried", "in two hours", "put last"}, drain(t, b.Queue))
		assert.Equal(t, []string{"never"}, valuesOf(list(t, b.Queue)))
	})
}

func TestAUniqueKeyLastsUntilItsJobIsFinished(t *testing.T) {
	onBox(t, &queue.Options{Attempts: 2}, func(t *testing.T, b *box) {
		const text = "orders/../A:17 \x00"
		key, ctx := queue.Unique(text), t.Context()
		id := b.put("first", key, queue.Delay(time.Hour))
		assert.Equal(t, id, b.another().put("while delayed", key))
		b.advance(time.Hour)
		job := b.take("first", 1)
		assert.Equal(t, text, job.Unique)
		assert.Equal(t, id, b.put("while running", key))
		require.NoError(t, job.Fail(ctx, errOffline))
		assert.Equal(t, id, b.put("while backing off", key))
		b.advance(time.Second)
		require.NoError(t, b.take("first", 2).Fail(ctx, errOffline))

		second := b.put("after its death", key)
		require.NoError(t, b.Discard(ctx, id))
		assert.Equal(t, second, b.put("after the dead one has gone", key))
		require.NoError(t, b.Remove(ctx, second))
		b.put("after removal", key)
		require.NoError(t, b.take("after removal", 1).Ack(ctx))
		b.put("after an ack", key)
		assert.Equal(t, []string{"after an ack"}, drain(t, b.Queue))
		b.requireClean()
	})
}

func TestRacingProducersPutOneJobForEachKey(t *testing.T) {
	onBox(t, nil, func(t *testing.T, b *box) {
		var group sync.WaitGroup
		for _, producer := range []*box{b, b, b.another(), b.another()} {
			group.Go(func() {
				for i := range 10 {
					_, err := producer.Put(t.Context(), fmt.Sprint(i), queue.Unique(fmt.Sprint(i)))
					assert.NoError(t, err)
				}
			})
		}
		group.Wait()
		assert.ElementsMatch(t, strings.Split("0123456789", ""), drain(t, b.Queue))
	})
}

func TestPutAndAckJoinATransaction(t *testing.T) {
	onBox(t, nil, func(t *testing.T, b *box) {
		ctx := t.Context()
		b.put("order")
		job, stream, runs := b.take("order", 1), strings.NewReader("receipt"), 0
		step := func(result error) error {
			return b.db.Transact(ctx, func(tx *persist.Tx) error {
				_, _ = tx.Get(ctx, "other", "k") // a write to it makes this run again
				_, err := b.In(tx).Put(ctx, stream, queue.Unique("r"))
				_, again := b.In(tx).Put(ctx, "duplicate", queue.Unique("r"))
				err = errors.Join(err, again, b.In(tx).Ack(ctx, job), result)
				runs++
				if runs == 2 {
					_, storeErr := b.db.Store(ctx, "other", "k", "changed")
					require.NoError(t, storeErr)
				}
				return err
			})
		}
		require.ErrorIs(t, step(errOffline), errOffline)
		b.requireNoneReady()
		require.NoError(t, step(nil))
		assert.Equal(t, 3, runs)
		require.ErrorIs(t, step(nil), queue.ErrFinished)
		require.ErrorIs(t, job.Ack(ctx), queue.ErrFinished)
		assert.Equal(t, []string{"receipt"}, drain(t, b.Queue))
		b.requireClean()

		require.ErrorContains(t, b.another().db.Transact(ctx, func(tx *persist.Tx) error {
			_, err := b.In(tx).Put(ctx, "x")
			return err
		}), "another open store")
	})
}

func TestListAndRemoveReachEveryJob(t *testing.T) {
	onBox(t, nil, func(t *testing.T, b *box) {
		ctx := t.Context()
		b.put("failed", queue.Unique("f"))
		require.NoError(t, b.take("failed", 1).Fail(ctx, errOffline))
		b.put("running")
		b.put("waiting")
		b.put("delayed", queue.Delay(day))
		running := b.take("running", 1)

		var got []string
		jobs := list(t, b.Queue)
		for _, j := range jobs {
			got = append(got, fmt.Sprintf("%s|%d|%t|%s|%s|%v", j.Data, j.Attempts, j.Taken, j.Unique, j.Error, max(0, j.NotBefore.Sub(today))))
		}
		assert.Equal(t, []string{"running|1|true|||0s", "waiting|0|false|||0s", "failed|1|false|f|the network is down|1s", "delayed|0|false|||24h0m0s"}, got)
		n, err := b.Len(ctx)
		require.NoError(t, err)
		assert.Equal(t, 4, n)

		for _, job := range jobs {
			require.NoError(t, b.Remove(ctx, job.ID))
			require.ErrorIs(t, b.Remove(ctx, job.ID), persist.ErrNotFound)
		}
		require.ErrorIs(t, b.Remove(ctx, ""), persist.ErrNotFound)
		require.NoError(t, running.Fail(ctx, errOffline))
		b.requireClean()
	})
}

func TestListFollowsAJobThatFailsMeanwhile(t *testing.T) {
	onBox(t, nil, func(t *testing.T, b *box) {
		put(t, b.Queue, "a", "b")
		jobs := []*queue.Job{b.take("a", 1), b.take("b", 1)}
		var seen []string
		for info, err := range b.List(t.Context()) {
			require.NoError(t, err)
			require.NoError(t, jobs[1-len(seen)].Fail(t.Context(), errOffline))
			seen = append(seen, string(info.Data))
		}
		assert.Equal(t, []string{"a", "b"}, seen)
	})
}
