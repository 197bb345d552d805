package scenario

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/queue"
)

// consume marks each job done as it acknowledges it. A job finished twice would
// fail that condition.
func consume(stop context.Context, db *persist.DB, _ *journalfs.Journal, _ []string) error {
	ctx := context.Background()
	q, err := queue.Open(ctx, db, "work", &queue.Options{Attempts: 1000})
	for err == nil {
		var job *queue.Job
		job, err = q.Take(stop)
		if errors.Is(err, context.Canceled) {
			return nil
		} else if err == nil {
			time.Sleep(time.Millisecond)
			var b persist.Batch
			b.Store("done", string(job.Data), job.Attempt, persist.IfAbsent())
			err = job.AckWith(ctx, &b)
		}
	}
	return err
}

func TestKilledConsumersLoseNoJob(t *testing.T) {
	t.Parallel()
	dir, jobs := t.TempDir(), crashtest.Scale(400, 10_000)
	withQueue := func(use func(*queue.Queue, *persist.DB)) { // briefly, so that consumers also recover the store
		db, err := persist.Open(dir, nil)
		require.NoError(t, err)
		q, err := queue.Open(t.Context(), db, "work", nil)
		require.NoError(t, err)
		use(q, db)
		require.NoError(t, db.Close())
	}
	withQueue(func(q *queue.Queue, db *persist.DB) {
		var b persist.Batch
		for i := range jobs {
			_, err := q.PutIn(t.Context(), &b, strconv.Itoa(i))
			require.NoError(t, err)
		}
		_, err := db.Commit(t.Context(), &b)
		require.NoError(t, err)
	})

	kills := 0
	for left := jobs; left > 0; kills += 10 {
		require.Less(t, kills, jobs*2, "the consumers make no headway")
		chaos := crashtest.Chaos{Roles: []string{"consume", "consume", "consume", "consume"}, Args: []string{dir}, Kills: 10, Seed: crashtest.Seed() + uint64(kills)}
		require.NoError(t, chaos.Run())
		withQueue(func(q *queue.Queue, _ *persist.DB) {
			var err error
			left, err = q.Len(t.Context())
			require.NoError(t, err)
		})
	}

	db, _ := open(t, dir, nil)
	done, err := db.FetchPrefix(t.Context(), "done", "")
	require.NoError(t, err)
	assert.Len(t, done, jobs)
	retaken := 0
	for _, o := range done {
		attempt, err := number(o)
		require.NoError(t, err)
		retaken += min(int(attempt)-1, 1)
	}
	t.Logf("%d jobs done through at least %d kills; %d went to a second consumer", len(done), kills, retaken)
}
