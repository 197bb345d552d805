package queue_test

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/queue"
)

const (
	day  = 24 * time.Hour
	year = 365 * day
)

var (
	errOffline = errors.New("the network is down")
	quiet      = slog.New(slog.DiscardHandler)
	today      = time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)
)

// box is a simulated machine, whose clock moves only when a test sets it, and one process on it.
type box struct {
	*queue.Queue
	t     *testing.T
	opts  *queue.Options
	disk  *simfs.Disk
	clock *atomic.Int64
	proc  *simfs.Process
	db    *persist.DB
}

// onBox runs a test in which no real time passes.
func onBox(t *testing.T, opts *queue.Options, test func(*testing.T, *box)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		b := &box{t: t, opts: opts, disk: simfs.New(simfs.Options{}), clock: new(atomic.Int64)}
		b.setClock(today)
		b.start()
		test(t, b)
	})
}

func (b *box) start() {
	b.t.Helper()
	proc := b.disk.Start(nil)
	db, err := persist.Open(proc.Path("store"), &persist.Options{Logger: quiet, Clock: b.now})
	require.NoError(b.t, err)
	b.t.Cleanup(func() {
		_ = db.Close() // its process may have been killed
		proc.Exit()
	})
	b.proc, b.db = proc, db
	b.Queue, err = queue.Open(b.t.Context(), db, "q", b.opts)
	require.NoError(b.t, err)
}

// another starts a second process.
func (b *box) another() *box {
	other := *b
	other.start()
	return &other
}

func (b *box) restart() {
	b.t.Helper()
	require.NoError(b.t, b.db.Close())
	b.start()
}

func (b *box) crash() {
	synctest.Wait()
	b.proc.Kill()
	_ = b.db.Close() // it only ends the goroutines
	b.start()
}

func (b *box) now() time.Time          { return time.Unix(0, b.clock.Load()) }
func (b *box) setClock(to time.Time)   { b.clock.Store(to.UnixNano()) }
func (b *box) advance(d time.Duration) { b.clock.Add(int64(d)) }

func (b *box) put(value any, opts ...queue.PutOption) string {
	b.t.Helper()
	id, err := b.Put(b.t.Context(), value, opts...)
	require.NoError(b.t, err)
	return id
}

func (b *box) take(want string, attempt int) *queue.Job {
	b.t.Helper()
	job, err := b.TryTake(b.t.Context())
	require.NoError(b.t, err)
	require.Equal(b.t, want, string(job.Data))
	require.Equal(b.t, attempt, job.Attempt)
	return job
}

func (b *box) requireNoneReady() {
	b.t.Helper()
	_, err := b.TryTake(b.t.Context())
	require.Equal(b.t, queue.ErrEmpty, err)
}

// requireClean checks that the finished jobs have left no key behind.
func (b *box) requireClean() {
	b.t.Helper()
	require.Equal(b.t, []string{queue.Marker}, keysOf(b.t, b.db, "q"))
}

func drain(t *testing.T, q *queue.Queue) (values []string) {
	t.Helper()
	for {
		job, err := q.TryTake(t.Context())
		if errors.Is(err, queue.ErrEmpty) {
			return values
		}
		require.NoError(t, err)
		require.NoError(t, job.Ack(t.Context()))
		values = append(values, string(job.Data))
	}
}

func list(t *testing.T, q *queue.Queue) (jobs []queue.Info) {
	t.Helper()
	for job, err := range q.List(t.Context()) {
		require.NoError(t, err)
		jobs = append(jobs, job)
	}
	return jobs
}

func valuesOf(jobs []queue.Info) (values []string) {
	for _, job := range jobs {
		values = append(values, string(job.Data))
	}
	return values
}

// filesOf returns the paths of the regular files under a real folder.
func filesOf(t *testing.T, dir string) (paths []string) {
	t.Helper()
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.Type().IsRegular() {
			paths = append(paths, filepath.Join(dir, path))
		}
		return err
	}))
	return paths
}
