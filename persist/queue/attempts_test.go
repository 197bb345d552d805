package queue_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/queue"
)

func TestHandingAJobBackSpendsNoAttempt(t *testing.T) {
	for name, handBack := range map[string]func(*testing.T, *box, *queue.Job){
		"Release": func(t *testing.T, _ *box, job *queue.Job) { require.NoError(t, job.Release(ended(t))) },
		"Close":   func(_ *testing.T, b *box, _ *queue.Job) { b.restart() },
		"a conflict": func(t *testing.T, _ *box, job *queue.Job) {
			var writes persist.Batch
			writes.Store("q", queue.Marker, "x", persist.IfAbsent())
			require.ErrorIs(t, job.AckWith(t.Context(), &writes), persist.ErrConflict)
		},
		"an Ack that is cancelled and not repeated": func(t *testing.T, _ *box, job *queue.Job) {
			require.ErrorIs(t, job.Ack(ended(t)), context.Canceled)
			time.Sleep(2 * time.Second)
		},
		"Close during an AckWith that waits": func(t *testing.T, b *box, job *queue.Job) {
			_, err := b.db.Lock(t.Context(), "other", "k")
			require.NoError(t, err)
			var writes persist.Batch
			writes.Store("other", "k", "x", persist.IfAbsent())
			result := make(chan error, 1)
			go func() { result <- job.AckWith(t.Context(), &writes) }()
			time.Sleep(time.Second)
			b.restart()
			require.ErrorIs(t, <-result, persist.ErrClosed)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBox(t, &queue.Options{Attempts: 2}, func(t *testing.T, b *box) {
				put(t, b.Queue, "a", "b")
				for range 6 {
					handBack(t, b, b.take("a", 1))
				}
				require.NoError(t, b.take("a", 1).Retry(t.Context(), errOffline, 0))
				handBack(t, b, b.take("a", 2))
				assert.Equal(t, errOffline.Error(), list(t, b.Queue)[0].Error)
				b.take("a", 2)
			})
		})
	}
}

func ended(t *testing.T) context.Context {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	return ctx
}

func TestAnAckThatFailedCanBeRepeated(t *testing.T) {
	onBox(t, nil, func(t *testing.T, b *box) {
		b.put("a")
		job := b.take("a", 1)
		require.ErrorIs(t, job.Ack(ended(t)), context.Canceled)
		b.requireNoneReady()
		require.NoError(t, job.Ack(t.Context()))

		b.put("b")
		job = b.take("b", 1)
		var bad persist.Batch
		bad.Store("other", "k", func() {})
		require.ErrorIs(t, job.AckWith(t.Context(), &bad), persist.ErrUnserializable)
		b.requireNoneReady()
		require.NoError(t, job.Ack(t.Context()))
		b.requireClean()
	})
}

func TestAJobsWritesHappenOnceThoughTwoConsumersHadIt(t *testing.T) {
	onBox(t, nil, func(t *testing.T, b *box) {
		ctx := t.Context()
		b.put("a")
		slow := b.take("a", 1)
		require.Error(t, slow.Ack(ended(t)))
		time.Sleep(2 * time.Second)
		quick := b.another().take("a", 1)
		var writes persist.Batch
		writes.Store("done", "", "a")
		require.ErrorIs(t, slow.AckWith(ctx, &writes), queue.ErrFinished)
		require.NoError(t, quick.AckWith(ctx, &writes))
		require.ErrorIs(t, slow.AckWith(ctx, &writes), queue.ErrFinished)

		id := b.put("removed")
		job := b.take("removed", 1)
		require.NoError(t, b.Remove(ctx, id))
		require.ErrorIs(t, job.AckWith(ctx, &writes), queue.ErrFinished)
		assert.Len(t, keysOf(t, b.db, "done"), 1)
		b.requireClean()
	})
}

func TestFailuresAreRetriedForAWeek(t *testing.T) {
	onBox(t, nil, func(t *testing.T, b *box) {
		b.put("a")
		for attempt := 1; len(dead(t, b.Queue)) == 0; attempt++ {
			require.NoError(t, b.take("a", attempt).Fail(ended(t), errOffline))
			b.requireNoneReady()
			for _, job := range list(t, b.Queue) {
				b.setClock(job.NotBefore)
			}
		}
		assert.InDelta(t, 7.8, b.now().Sub(today).Hours()/24, 0.1)
	})
}

func TestALargeValueIsNotCopiedForARetry(t *testing.T) {
	onBox(t, nil, func(t *testing.T, b *box) {
		large := strings.Repeat("x", 200<<10)
		b.put(large)
		first := b.take(large, 1)
		require.NoError(t, first.Retry(t.Context(), errOffline, time.Hour))
		b.put("small")
		assert.Equal(t, []string{"small"}, drain(t, b.Queue))
		b.advance(time.Hour)
		assert.Equal(t, first.Version, b.take(large, 2).Version)
	})
}

func TestAJobThatKillsAWorkerHoldingThreeDiesAlone(t *testing.T) {
	for attempts, wantDeaths := range map[int]int{0: 5, 1: 2, 2: 2, 7: 7} {
		for position := range 3 {
			t.Run(fmt.Sprintf("%d attempts, at %d", attempts, position), func(t *testing.T) {
				onBox(t, &queue.Options{Attempts: attempts}, func(t *testing.T, b *box) {
					put(t, b.Queue, slices.Insert([]string{"a", "b", "c", "d"}, position, "poison")...)
					done, deaths := workInThrees(t, b)
					assert.ElementsMatch(t, []string{"a", "b", "c", "d"}, done)
					assert.Equal(t, wantDeaths, deaths)
					jobs := dead(t, b.Queue)
					require.Equal(t, []string{"poison"}, valuesOf(jobs))
					assert.Contains(t, jobs[0].Error, "consumer stopped")
				})
			})
		}
	}
}

// workInThrees takes up to three jobs at a time, and dies if one of them is "poison".
func workInThrees(t *testing.T, b *box) (done []string, deaths int) {
	for deaths < 20 {
		var held []*queue.Job
		for range 3 {
			if job, err := b.TryTake(t.Context()); !errors.Is(err, queue.ErrEmpty) {
				require.NoError(t, err)
				held = append(held, job)
			}
		}
		if len(held) == 0 {
			break
		}
		if slices.ContainsFunc(held, func(j *queue.Job) bool { return j.String() == "poison" }) {
			deaths++
			b.crash()
			continue
		}
		for _, job := range held {
			require.NoError(t, job.Ack(t.Context()))
			done = append(done, job.String())
		}
	}
	return done, deaths
}

func TestPowerCutsBetweenFailuresKillNoJob(t *testing.T) {
	onBox(t, nil, func(t *testing.T, b *box) {
		b.put("a")
		for attempt := 1; attempt < 14; attempt += 2 {
			b.take("a", attempt)
			b.crash()
			require.NoError(t, b.take("a", attempt+1).Retry(t.Context(), errOffline, 0))
		}
	})
}

func TestADeferredCloseDuringAPanicSpendsTheAttempt(t *testing.T) {
	onBox(t, nil, func(t *testing.T, b *box) {
		b.put("a")
		require.Panics(t, func() {
			defer func() { assert.NoError(t, b.db.Close()) }()
			panic(b.take("a", 1))
		})
		b.start()
		b.take("a", 2)
	})
}

func TestAWaitingConsumerGetsTheJobOfOneThatIsKilled(t *testing.T) {
	onBox(t, nil, func(t *testing.T, b *box) {
		b.put("a")
		b.take("a", 1)
		other := b.another()
		go func() {
			synctest.Wait()
			b.proc.Kill()
		}()
		take(t, other.Queue, "a", 2)
	})
}
