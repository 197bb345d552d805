package persist_test

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/lockfile"
	"github.com/fsjournal/fsjournal/persist"
)

// newScarceStore opens a store that can spare few descriptors for lock files.
func newScarceStore(t *testing.T) (*persist.DB, string) {
	share := vfs.DescriptorShare
	t.Cleanup(func() { vfs.DescriptorShare = share })
	vfs.DescriptorShare = func() int { return 32 }
	return newStore(t)
}

// hangLimit turns a deadlock into a failure.
const hangLimit = 20 * time.Second

func await[T any](t *testing.T, ch <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-ch:
	case <-time.After(hangLimit):
		require.FailNow(t, "it hangs")
	}
	return v
}

func inBackground(work func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	return done
}

func appendPlus(o persist.Object) (any, error) { return string(o.Data) + "+", nil }

// holdUpdates returns once n Updates of different keys are all in their functions.
// Each calls then after release, which waits for them.
func holdUpdates(t *testing.T, db *persist.DB, n int, then func(i int) error) (release func()) {
	t.Helper()
	entered, released := make(chan struct{}, n), make(chan struct{})
	var results []<-chan error
	for i := range n {
		results = append(results, inBackground(func() error {
			_, err := db.Update(t.Context(), "c", "held"+strconv.Itoa(i), func(persist.Object) (any, error) {
				entered <- struct{}{}
				<-released
				return "v", then(i)
			})
			return err
		}))
	}
	for range n {
		await(t, entered)
	}
	return func() {
		close(released)
		for _, result := range results {
			require.NoError(t, await(t, result))
		}
	}
}

func TestUpdatesThatUpdateASecondKeyFinish(t *testing.T) {
	db, _ := newScarceStore(t)
	n := vfs.DescriptorShare()
	holdUpdates(t, db, n, func(int) error {
		_, err := db.Update(t.Context(), "c", "inner", appendPlus)
		return err
	})()
	assert.Len(t, text(t, db, "inner"), n)
}

func TestUpdatesOfOneKeyHoldUpNoOtherKey(t *testing.T) {
	db, _ := newScarceStore(t)
	lock, err := db.Lock(t.Context(), "c", "hot")
	require.NoError(t, err)
	var started, finished sync.WaitGroup
	var runs atomic.Int64
	n := 2 * vfs.DescriptorShare()
	for range n {
		started.Add(1)
		finished.Go(func() {
			started.Done()
			_, err := db.Update(t.Context(), "c", "hot", func(o persist.Object) (any, error) {
				runs.Add(1)
				return appendPlus(o)
			})
			assert.NoError(t, err)
		})
	}
	started.Wait()
	for range 10 {
		require.NoError(t, await(t, inBackground(func() error {
			_, err := db.Update(t.Context(), "c", "cold", appendPlus)
			return err
		})))
	}
	require.NoError(t, lock.Unlock())
	finished.Wait()
	assert.Len(t, text(t, db, "hot"), n)
	assert.EqualValues(t, n, runs.Load())
}

func TestAnUpdateWithoutADescriptorRespectsLocks(t *testing.T) {
	db, dir := newScarceStore(t)
	other := open(t, dir)
	defer holdUpdates(t, db, vfs.DescriptorShare(), func(int) error { return nil })()

	locks := make(chan *persist.Lock, 1)
	var once sync.Once
	updated := inBackground(func() error {
		_, err := db.Update(t.Context(), "c", "k", func(o persist.Object) (any, error) {
			once.Do(func() {
				_, err := db.TryLock(t.Context(), "c", "k")
				assert.ErrorIs(t, err, lockfile.ErrBusy)
				lock, err := other.TryLock(t.Context(), "c", "k")
				assert.NoError(t, err)
				locks <- lock
			})
			return appendPlus(o)
		})
		return err
	})
	lock := await(t, locks)
	for range 10 {
		put(t, db, "elsewhere", "the Update has its chance meanwhile")
	}
	_, err := lock.Store(t.Context(), "k", "locked", persist.IfAbsent())
	require.NoError(t, err)
	require.NoError(t, lock.Unlock())
	require.NoError(t, await(t, updated))
	assert.Equal(t, "locked+", text(t, db, "k"))
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// readThen gives size bytes, and then calls end.
func readThen(size int, end func()) io.Reader {
	return io.MultiReader(bytes.NewReader(make([]byte, size)), readerFunc(func([]byte) (int, error) {
		end()
		return 0, io.EOF
	}))
}

// openBelow returns the process's open files below dir, on systems that tell.
func openBelow(dir string) (paths []string) {
	links, _ := filepath.Glob("/proc/self/fd/*")
	for _, link := range links {
		path, _ := os.Readlink(link)
		if rel, err := filepath.Rel(dir, path); err == nil && filepath.IsLocal(rel) {
			paths = append(paths, path)
		}
	}
	return paths
}

func TestAStalledReaderHoldsUpNeitherCloseNorCancellation(t *testing.T) {
	for _, size := range []int{10, 1 << 20} {
		for _, want := range []error{persist.ErrClosed, context.Canceled} {
			t.Run(strconv.Itoa(size)+" "+want.Error(), func(t *testing.T) {
				t.Parallel()
				db, dir := newStore(t)
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				stalled := make(chan struct{})
				var b persist.Batch
				b.Store("c", "k", readThen(size, func() {
					close(stalled)
					<-t.Context().Done()
				}))
				commit := func(ctx context.Context) error {
					_, err := db.Commit(ctx, &b)
					return err
				}
				stored := inBackground(func() error { return commit(ctx) })
				await(t, stalled)
				if want == persist.ErrClosed { //nolint:errorlint // it is the sentinel itself
					require.NoError(t, await(t, inBackground(db.Close)))
				} else {
					cancel()
				}
				require.ErrorIs(t, await(t, stored), want)
				require.ErrorContains(t, commit(t.Context()), "stalled")
				assert.Empty(t, files(t, dir))
				assert.Empty(t, openBelow(filepath.Join(dir, "c")))
			})
		}
	}
}

func TestAReaderThatPanicsLeavesNothingBehind(t *testing.T) {
	dir := t.TempDir()
	db := open(t, dir, persist.Options{NoGC: true, Logger: slog.New(slog.DiscardHandler)})
	var b persist.Batch
	b.Store("c", "a/small", "v")
	b.Store("c", "a/large", make([]byte, 1<<20))
	b.Store("c", "b/k", readThen(1<<20, func() { panic("boom") }))
	assert.PanicsWithValue(t, "boom", func() { _, _ = db.Commit(t.Context(), &b) })
	assert.Empty(t, files(t, dir))
	assert.Empty(t, openBelow(filepath.Join(dir, "c")))
	assert.NoDirExists(t, filepath.Join(dir, "c", "b"))
}

func TestAReaderThatIsCutShortStoresNothing(t *testing.T) {
	db, dir := newStore(t)
	for _, size := range []int{10, 1 << 20} {
		_, err := db.Store(t.Context(), "c", "k", io.MultiReader(readThen(size, func() {}), iotest.ErrReader(io.ErrUnexpectedEOF)))
		require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	}
	assert.Empty(t, files(t, dir))
}

func BenchmarkStoreReader(b *testing.B) {
	db, _ := newStore(b)
	data := make([]byte, 32<<20)
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		put(b, db, "k", io.MultiReader(bytes.NewReader(data)))
	}
}

func TestAProgressFunctionThatStallsOrPanicsHoldsNothing(t *testing.T) {
	db := open(t, t.TempDir())
	for _, value := range []string{"old", "new"} {
		_, err := db.Store(t.Context(), "c", "k", value)
		require.NoError(t, err)
	}
	broken := func(int64, int64) { panic("broken") }
	assert.PanicsWithValue(t, "broken", func() {
		_, _ = db.Backup(t.Context(), t.TempDir(), &persist.BackupOptions{Progress: broken})
	})
	assert.PanicsWithValue(t, "broken", func() { _, _ = db.Export(t.Context(), persist.Query{Class: "c"}, t.TempDir(), broken) })
	_, err := db.Delete(t.Context(), "c", "k")
	require.NoError(t, err)
	report, err := db.GC(t.Context())
	require.NoError(t, err)
	assert.Zero(t, report.Skipped, "the backup still holds GC, or the export a file")

	_, err = db.Store(t.Context(), "c", "k", "again")
	require.NoError(t, err)
	stalled, done := make(chan struct{}), make(chan error)
	go func() {
		_, err := db.Backup(t.Context(), t.TempDir(), &persist.BackupOptions{Progress: func(int64, int64) {
			close(stalled)
			<-t.Context().Done()
		}})
		done <- err
	}()
	<-stalled
	require.NoError(t, db.Close())
	require.ErrorIs(t, <-done, persist.ErrClosed)
}

// trickle gives one byte every tenth of a second.
type trickle struct{ left int }

func (r *trickle) Read(p []byte) (int, error) {
	if r.left == 0 {
		return 0, io.EOF
	}
	time.Sleep(100 * time.Millisecond)
	r.left--
	return copy(p, "x"), nil
}

func TestCloseWaitsForAReaderThatIsSlowButMoving(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		process := simfs.New(simfs.Options{}).Start(nil)
		t.Cleanup(process.Exit)
		db := open(t, process.Path("store"))
		stored := make(chan error)
		go func() {
			_, err := db.Store(t.Context(), "c", "k", &trickle{100})
			stored <- err
		}()
		time.Sleep(time.Second)
		require.NoError(t, db.Close())
		require.NoError(t, <-stored)
	})
}
