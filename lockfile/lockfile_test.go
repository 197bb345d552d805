package lockfile_test

import (
	"context"
	"io/fs"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/lockfile"
)

func TestWhoExcludesWhom(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.lock")
	_, err := lockfile.TryExisting(path, lockfile.Shared)
	require.ErrorIs(t, err, fs.ErrNotExist)

	for _, first := range []lockfile.Mode{lockfile.Shared, lockfile.Exclusive} {
		holder, err := lockfile.Acquire(t.Context(), path, first)
		require.NoError(t, err)
		held, err := lockfile.Held(path)
		require.NoError(t, err)
		assert.Equal(t, first == lockfile.Exclusive, held)

		_, err = lockfile.Try(path, lockfile.Exclusive)
		require.ErrorIs(t, err, lockfile.ErrBusy)
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		_, err = lockfile.Acquire(ctx, path, lockfile.Exclusive)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorIs(t, lockfile.NewMutex(path).Lock(ctx), context.DeadlineExceeded)
		cancel()
		require.NoError(t, holder.Release())
	}
}

func TestOneHolderWhileHoldersRemoveTheFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.lock")
	var holders atomic.Int32
	var wg sync.WaitGroup
	for range 6 {
		wg.Go(func() {
			for range 200 {
				// Try passes no queue, so it meets the others as another process would.
				var lock *lockfile.Lock
				if !assert.NoError(t, lockfile.Poll(t.Context(), func() (err error) {
					lock, err = lockfile.Try(path, lockfile.Exclusive)
					return err
				})) {
					return
				}
				assert.EqualValues(t, 1, holders.Add(1))
				assert.True(t, lock.Covers(filepath.Dir(path)+"/./a.lock"))
				holders.Add(-1)
				assert.NoError(t, lock.Remove())
			}
		})
	}
	wg.Wait()
	assert.NoFileExists(t, path)
}
