package queue_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/queue"
)

func openQueue(t *testing.T, dir string) (*persist.DB, *queue.Queue) {
	db, err := persist.Open(dir, nil)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	q, err := queue.Open(t.Context(), db, "q", nil)
	require.NoError(t, err)
	return db, q
}

func TestAJobDoesNotKeepOutItsSuccessor(t *testing.T) {
	db, q := openQueue(t, t.TempDir())
	ctx, key := t.Context(), queue.Unique("reminder")
	_, err := q.Put(ctx, "first", key)
	require.NoError(t, err)
	job, err := q.Take(ctx)
	require.NoError(t, err)
	put := func(tx *persist.Tx) error {
		_, err := q.In(tx).Put(ctx, "second", key)
		return err
	}
	require.ErrorContains(t, db.Transact(ctx, func(tx *persist.Tx) error {
		require.NoError(t, put(tx))
		return q.In(tx).Ack(ctx, job)
	}), "call Ack before Put")
	require.NoError(t, db.Transact(ctx, func(tx *persist.Tx) error {
		require.NoError(t, q.In(tx).Ack(ctx, job))
		return put(tx)
	}))

	running, stop := context.WithCancel(ctx)
	var third string
	require.NoError(t, q.Run(running, 1, func(ctx context.Context, _ *queue.Job) (err error) {
		defer stop()
		third, err = q.Put(ctx, "third", key, queue.Delay(time.Hour))
		return err
	}))
	assert.Equal(t, []string{"third"}, valuesOf(list(t, q)))
	found, err := q.Find(ctx, "reminder")
	require.NoError(t, err)
	assert.Equal(t, third, found)
	_, err = q.Find(ctx, "other")
	assert.ErrorIs(t, err, persist.ErrNotFound)
}

func TestAJobThatIsMovedOutOfLaterKeepsItsKey(t *testing.T) {
	dir := t.TempDir()
	db, q := openQueue(t, dir)
	id, err := q.Put(t.Context(), "first", queue.Unique("k"), queue.Delay(time.Hour))
	require.NoError(t, err)
	path := db.Path(list(t, q)[0].Version)
	require.NoError(t, db.Close())
	require.NoError(t, os.MkdirAll(filepath.Join(dir, "q", "jobs"), 0o700))
	require.NoError(t, os.Rename(path, strings.Replace(path, filepath.Join("q", "later"), filepath.Join("q", "jobs"), 1)))

	_, q = openQueue(t, dir)
	again, err := q.Put(t.Context(), "second", queue.Unique("k"))
	require.NoError(t, err)
	assert.Equal(t, id, again)
	assert.Equal(t, []string{"first"}, drain(t, q))
}

func TestAClassOfOtherDataIsNoQueue(t *testing.T) {
	db, _ := openQueue(t, t.TempDir())
	_, err := db.Store(t.Context(), "members", "ann", "a row")
	require.NoError(t, err)
	_, err = queue.Open(t.Context(), db, "members", nil)
	require.ErrorContains(t, err, "holds other data")
	_, err = db.Store(t.Context(), "members", "bob", "a row", persist.TTL(time.Hour))
	assert.NoError(t, err)
}
