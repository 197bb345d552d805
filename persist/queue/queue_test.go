package queue_test

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/queue"
)

func open(t *testing.T, dir string, opts *queue.Options) (*persist.DB, *queue.Queue) {
	t.Helper()
	db, err := persist.Open(dir, nil)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	q, err := queue.Open(t.Context(), db, "q", opts)
	require.NoError(t, err)
	return db, q
}

func put(t *testing.T, q *queue.Queue, values ...string) {
	t.Helper()
	for _, value := range values {
		_, err := q.Put(t.Context(), value)
		require.NoError(t, err)
	}
}

func take(t *testing.T, q *queue.Queue, want string, attempt int) *queue.Job {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	job, err := q.Take(ctx)
	require.NoError(t, err)
	require.Equal(t, want, string(job.Data))
	require.Equal(t, attempt, job.Attempt)
	return job
}

func TestFirstInFirstOutAndOneConsumerEach(t *testing.T) {
	dir := t.TempDir()
	db, q := open(t, dir, nil)
	_, other := open(t, dir, nil)
	put(t, q, "a")
	put(t, other, "b")
	a, b := take(t, other, "a", 1), take(t, q, "b", 1)
	_, err := q.TryTake(t.Context())
	require.ErrorIs(t, err, queue.ErrEmpty)

	require.NoError(t, errors.Join(a.Ack(t.Context()), b.Ack(t.Context())))
	require.ErrorIs(t, a.Ack(t.Context()), queue.ErrFinished)
	assert.Equal(t, []string{queue.Marker}, keysOf(t, db, "q"))
	require.Error(t, db.SetRetention(t.Context(), "q", persist.Retention{Expire: time.Hour}))

	time.AfterFunc(10*time.Millisecond, func() { _, _ = other.Put(context.Background(), "late") })
	take(t, q, "late", 1)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, err = q.Take(ctx)
	require.ErrorIs(t, err, context.DeadlineExceeded)
}

func keysOf(t *testing.T, db *persist.DB, class string) (keys []string) {
	t.Helper()
	for v, err := range db.Search(t.Context(), persist.Query{Class: class}) {
		require.NoError(t, err)
		keys = append(keys, v.Key)
	}
	return keys
}

func dead(t *testing.T, q *queue.Queue) (jobs []queue.DeadJob) {
	t.Helper()
	for job, err := range q.Dead(t.Context()) {
		require.NoError(t, err)
		jobs = append(jobs, job)
	}
	return jobs
}

func TestRetriesEndAmongTheDead(t *testing.T) {
	db, q := open(t, t.TempDir(), &queue.Options{Attempts: 2, Backoff: func(int) time.Duration { return 20 * time.Millisecond }})
	put(t, q, "bad")
	for range 2 {
		require.NoError(t, take(t, q, "bad", 1).Fail(t.Context(), os.ErrInvalid))
		job := take(t, q, "bad", 2)
		require.NoError(t, job.Fail(t.Context(), os.ErrClosed))
		jobs := dead(t, q)
		require.Len(t, jobs, 1)
		assert.Equal(t, []string{job.ID, "bad", os.ErrClosed.Error()}, []string{jobs[0].ID, string(jobs[0].Data), jobs[0].Error})
		require.NoError(t, q.Revive(t.Context(), job.ID))
	}
	job := take(t, q, "bad", 1)
	require.ErrorIs(t, q.Discard(t.Context(), job.ID), persist.ErrNotFound)
	require.NoError(t, job.Fail(t.Context(), nil))
	require.NoError(t, take(t, q, "bad", 2).Fail(t.Context(), nil))
	require.NoError(t, q.Discard(t.Context(), job.ID))
	assert.Equal(t, []string{queue.Marker}, keysOf(t, db, "q"))
}

func TestAWaitingRetryHoldsUpNoOtherJob(t *testing.T) {
	_, q := open(t, t.TempDir(), &queue.Options{Backoff: func(int) time.Duration { return time.Hour }})
	put(t, q, "a", "b")
	require.NoError(t, take(t, q, "a", 1).Fail(t.Context(), os.ErrInvalid))
	take(t, q, "b", 1)
	n, err := q.Len(t.Context())
	require.NoError(t, err)
	assert.Equal(t, 2, n)
}
