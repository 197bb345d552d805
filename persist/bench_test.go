package persist_test

import (
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
)

// counting is the real file system, with a count of every kind of flush.
type counting struct {
	vfs.FS
	flushes *atomic.Int64
}

type countingFile struct {
	vfs.File
	flushes *atomic.Int64
}

func (c counting) wrap(f vfs.File, err error) (vfs.File, error) {
	if err != nil {
		return nil, err
	}
	return countingFile{f, c.flushes}, nil
}

func (c counting) OpenRW(path string) (vfs.File, error) { return c.wrap(c.FS.OpenRW(path)) }
func (c counting) Create(path string, p vfs.Perm) (vfs.File, error) {
	return c.wrap(c.FS.Create(path, p))
}
func (c counting) SyncFile(path string) error { c.flushes.Add(1); return c.FS.SyncFile(path) }
func (c counting) SyncDir(path string) error  { c.flushes.Add(1); return c.FS.SyncDir(path) }
func (f countingFile) Sync() error            { f.flushes.Add(1); return f.File.Sync() }
func (f countingFile) SyncData() error        { f.flushes.Add(1); return f.File.SyncData() }

type countingVolume struct {
	vfs.Volume
	flushes *atomic.Int64
}

func (v countingVolume) Sync() error { v.flushes.Add(1); return v.Volume.Sync() }

func (c counting) OpenVolume(dir string) (vfs.Volume, error) {
	v, err := c.FS.OpenVolume(dir)
	if err != nil {
		return nil, err
	}
	return countingVolume{v, c.flushes}, nil
}

func (c counting) CreateNameless(dir string, p vfs.Perm) (vfs.File, error) {
	return c.wrap(c.FS.CreateNameless(dir, p))
}

// BenchmarkStore counts checkpoints and Close too, in time and in flushes.
func BenchmarkStore(b *testing.B) {
	for _, writers := range []int{1, 64} {
		b.Run(strconv.Itoa(writers)+"-writers", func(b *testing.B) {
			dir, flushes := b.TempDir(), new(atomic.Int64)
			defer vfs.Mount(dir, counting{vfs.OS, flushes})()
			db, value := open(b, dir, persist.Options{}), make([]byte, 256)
			flushes.Store(0)
			b.ResetTimer()

			var next atomic.Int64
			var wg sync.WaitGroup
			for range writers {
				wg.Go(func() {
					for i := next.Add(1); i <= int64(b.N); i = next.Add(1) {
						if _, err := db.Store(b.Context(), "c", strconv.FormatInt(i, 10), value); err != nil {
							assert.NoError(b, err)
							return
						}
					}
				})
			}
			wg.Wait()
			require.NoError(b, db.Close())
			b.StopTimer()
			b.ReportMetric(float64(flushes.Load())/float64(b.N), "flushes/op")
		})
	}
}

// BenchmarkGetCached shows the calls that the kernel has counted, where it tells.
// An uncached Get would make one read each.
func BenchmarkGetCached(b *testing.B) {
	db, _ := newStore(b)
	var batch persist.Batch
	keys := make([]string, 10_000)
	for i := range keys {
		keys[i] = strconv.Itoa(i)
		batch.Store("c", keys[i], make([]byte, 256))
	}
	_, err := db.Commit(b.Context(), &batch)
	require.NoError(b, err)
	time.Sleep(1100 * time.Millisecond) // from then on the folder is watched
	_, err = db.Fetch(b.Context(), "c", keys...)
	require.NoError(b, err)

	before, known := readCalls()
	for i, ctx := 0, b.Context(); b.Loop(); i += 7919 {
		if _, err := db.Get(ctx, "c", keys[uint(i)%uint(len(keys))]); err != nil {
			b.Fatal(err)
		}
	}
	if after, _ := readCalls(); known {
		b.ReportMetric(float64(after-before)/float64(b.N), "read-calls/op")
	}
}

func readCalls() (count int, known bool) {
	counters, _ := os.ReadFile("/proc/self/io")
	_, rest, _ := strings.Cut(string(counters), "syscr: ")
	digits, _, _ := strings.Cut(rest, "\n")
	count, err := strconv.Atoi(digits)
	return count, err == nil
}
