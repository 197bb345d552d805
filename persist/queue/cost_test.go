package queue_test

import (
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/queue"
)

func TestABriefJobMakesNoFile(t *testing.T) {
	dir := t.TempDir()
	db, err := persist.Open(dir, &persist.Options{NoGC: true})
	require.NoError(t, err)
	defer func() { require.NoError(t, db.Close()) }()
	q, err := queue.Open(t.Context(), db, "q", nil)
	require.NoError(t, err)
	before := len(filesOf(t, filepath.Join(dir, "q")))
	put(t, q, "a", "b", "c")
	drain(t, q)
	locks, err := filepath.Glob(filepath.Join(dir, "q", "tries", "*.lock"))
	require.NoError(t, err)
	if runtime.GOOS != "windows" {
		assert.LessOrEqual(t, len(locks), 1, "each job takes over the lock file of the last")
	}
	require.NoError(t, db.Checkpoint(t.Context()))
	assert.Len(t, filesOf(t, filepath.Join(dir, "q")), before)
}

func putDelayed(tb testing.TB, db *persist.DB, q *queue.Queue, count int) {
	tb.Helper()
	require.NoError(tb, db.Transact(tb.Context(), func(tx *persist.Tx) (err error) {
		for i := 0; i < count && err == nil; i++ {
			_, err = q.In(tx).Put(tb.Context(), "delayed", queue.Delay(day))
		}
		return err
	}))
}

// serve starts some waiting consumers. It returns a function that has one of them do a job.
func serve(tb testing.TB, q *queue.Queue, consumers int) (doJob, stop func()) {
	ctx, cancel := context.WithCancel(tb.Context())
	done := make(chan error)
	var running sync.WaitGroup
	running.Go(func() {
		assert.NoError(tb, q.Run(ctx, consumers, func(ctx context.Context, job *queue.Job) error {
			done <- job.Ack(ctx)
			return nil
		}))
	})
	doJob = func() {
		_, err := q.Put(ctx, "healthy")
		require.NoError(tb, err)
		require.NoError(tb, <-done)
	}
	return doJob, func() {
		cancel()
		running.Wait()
	}
}

// Allocations stand for the work, since looking at a waiting job's state takes several.
func TestAJobCostsTheSameBehindWaitingJobsAndConsumers(t *testing.T) {
	cost := func(waiting, consumers int) (allocations uint64) {
		onBox(t, nil, func(t *testing.T, b *box) {
			for range waiting {
				b.put("failing")
				require.NoError(t, b.take("failing", 1).Retry(t.Context(), errOffline, time.Hour))
			}
			putDelayed(t, b.db, b.Queue, 4*waiting)
			b.restart()
			doJob, stop := serve(t, b.Queue, consumers)
			defer stop()
			doJob()
			time.Sleep(10 * time.Second)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			for range 30 {
				doJob()
				synctest.Wait()
			}
			runtime.ReadMemStats(&after)
			allocations = (after.Mallocs - before.Mallocs) / 30
		})
		return allocations
	}
	alone, behind := cost(1, 1), cost(crashtest.Scale(300, 2000), 16)
	t.Logf("%d allocations for a job, and %d behind others", alone, behind)
	assert.Less(t, behind, alone*3/2)
}

func BenchmarkJob(b *testing.B) {
	for _, c := range []struct{ delayed, consumers int }{{0, 1}, {0, 16}, {100_000, 16}} {
		b.Run(fmt.Sprintf("%d delayed, %d consumers", c.delayed, c.consumers), func(b *testing.B) {
			db, err := persist.Open(b.TempDir(), nil)
			require.NoError(b, err)
			defer func() { require.NoError(b, db.Close()) }()
			q, err := queue.Open(b.Context(), db, "q", nil)
			require.NoError(b, err)
			for range c.delayed / 1000 {
				putDelayed(b, db, q, 1000)
			}
			require.NoError(b, db.Checkpoint(b.Context()))
			doJob, stop := serve(b, q, c.consumers)
			defer stop()
			doJob()
			b.ReportAllocs()
			for b.Loop() {
				doJob()
			}
		})
	}
}
