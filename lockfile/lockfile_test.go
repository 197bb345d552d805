package lockfile_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/internal/testing/simfs"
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
		cancel()
		require.NoError(t, holder.Release())
	}
}

func TestAMovedLockCoversOnlyItsNewPath(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows removes no open file")
	}
	dir := t.TempDir()
	from, taken, to := filepath.Join(dir, "from.lock"), filepath.Join(dir, "taken.lock"), filepath.Join(dir, "to.lock")
	held := func(path string) bool {
		held, err := lockfile.Held(path)
		require.NoError(t, err)
		return held
	}
	require.NoError(t, os.WriteFile(taken, nil, 0o600))
	lock, err := lockfile.Try(from, lockfile.Exclusive)
	require.NoError(t, err)

	require.ErrorIs(t, lock.Move(taken), fs.ErrExist)
	assert.True(t, held(from))
	assert.False(t, held(taken))

	require.NoError(t, lock.Move(to))
	assert.NoFileExists(t, from)
	assert.True(t, held(to))
	require.NoError(t, lock.Remove())
	assert.NoFileExists(t, to)

	require.NoError(t, os.WriteFile(from, []byte("a person's own"), 0o600))
	lock, err = lockfile.Try(from, lockfile.Exclusive)
	require.NoError(t, err)
	require.Error(t, lock.Move(to))
	require.NoError(t, lock.Release())
	assert.FileExists(t, from)
}

func TestWaitersThatGiveUpShareOneThreadAndLeaveTheLockFree(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.lock")
	holder, err := lockfile.Try(path, lockfile.Exclusive)
	require.NoError(t, err)
	before := runtime.NumGoroutine()
	for range 20 {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		_, err := lockfile.Acquire(ctx, path, lockfile.Exclusive)
		cancel()
		require.ErrorIs(t, err, context.DeadlineExceeded)
	}
	assert.Less(t, runtime.NumGoroutine(), before+10)
	require.NoError(t, holder.Release())
	require.Eventually(t, func() bool {
		lock, err := lockfile.Try(path, lockfile.Exclusive)
		return err == nil && lock.Release() == nil
	}, time.Minute, time.Millisecond)
}

func TestMoreWaitersThanThreadsAllGetLocksWhoseFilesAreRemoved(t *testing.T) {
	dir := t.TempDir()
	var holders []*lockfile.Lock
	var waiters sync.WaitGroup
	for i := range 80 {
		path := filepath.Join(dir, strconv.Itoa(i)+".lock")
		holder, err := lockfile.Try(path, lockfile.Exclusive)
		require.NoError(t, err)
		holders = append(holders, holder)
		waiters.Go(func() {
			if lock, err := lockfile.Acquire(t.Context(), path, lockfile.Exclusive); assert.NoError(t, err) {
				held, err := lockfile.Held(path)
				assert.True(t, held)
				assert.NoError(t, errors.Join(err, lock.Release()))
			}
		})
	}
	time.Sleep(20 * time.Millisecond) // so that most are waiting
	for _, holder := range holders {
		require.NoError(t, holder.Remove())
	}
	waiters.Wait()
}

func TestMutexExcludesGoroutinesAndOtherHandles(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.lock")
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	first, second := lockfile.NewMutex(path), lockfile.NewMutex(path)
	require.NoError(t, first.Lock(t.Context()))
	for _, mutex := range []*lockfile.Mutex{first, second} {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		require.ErrorIs(t, mutex.Lock(ctx), context.DeadlineExceeded)
		cancel()
	}
	first.Unlock()
	require.NoError(t, second.Lock(t.Context()))
	second.Unlock()
	require.NoError(t, errors.Join(first.Close(), second.Close()))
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

func TestAWaiterGetsInBesideOneWhoNeverPauses(t *testing.T) {
	// Goroutines queue by path. Through a link, the two meet as processes would.
	dir, alias := t.TempDir(), filepath.Join(t.TempDir(), "alias")
	crashtest.Symlink(t, dir, alias)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var rounds atomic.Int32
	var wg sync.WaitGroup
	wg.Go(func() {
		for lock, err := (*lockfile.Lock)(nil), error(nil); err == nil; rounds.Add(1) {
			lock, err = lockfile.Acquire(ctx, filepath.Join(dir, "a.lock"), lockfile.Exclusive)
			if err == nil {
				time.Sleep(50 * time.Millisecond)
				err = lock.Release()
			}
		}
	})
	require.Eventually(t, func() bool { return rounds.Load() > 0 }, time.Minute, time.Millisecond)
	lock, err := lockfile.Acquire(ctx, filepath.Join(alias, "a.lock"), lockfile.Exclusive)
	require.NoError(t, err)
	assert.Less(t, rounds.Load(), int32(50))
	cancel()
	require.NoError(t, lock.Release())
	wg.Wait()
}

func TestAWaiterDoesNotFollowAFileThatHasBeenMoved(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows removes no open file")
	}
	synctest.Test(t, func(t *testing.T) {
		proc := simfs.New(simfs.Options{}).Start(nil)
		defer proc.Exit()
		holder, err := lockfile.Try(proc.Path("from.lock"), lockfile.Exclusive)
		require.NoError(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var waiter sync.WaitGroup
		waiter.Go(func() {
			if lock, err := lockfile.Acquire(ctx, proc.Path("from.lock"), lockfile.Exclusive); assert.NoError(t, err) {
				assert.NoError(t, lock.Release())
			}
		})
		time.Sleep(time.Second)
		require.NoError(t, holder.Move(proc.Path("to.lock")))
		waiter.Wait()
		require.NoError(t, holder.Release())
		synctest.Wait()
		assert.Zero(t, proc.Handles())
	})
}
