package persist_test

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
)

// switchedFS is the real file system, whose extended attributes can be switched off.
type switchedFS struct {
	vfs.FS
	off bool
}

type fileWithoutAttr struct{ vfs.File }

func (fileWithoutAttr) Attr() ([]byte, error) { return nil, errors.ErrUnsupported }
func (fileWithoutAttr) SetAttr([]byte) error  { return errors.ErrUnsupported }

func (s switchedFS) wrap(f vfs.File, err error) (vfs.File, error) {
	if err == nil && s.off {
		f = fileWithoutAttr{f}
	}
	return f, err
}

func (s switchedFS) Open(path string) (vfs.File, error) { return s.wrap(s.FS.Open(path)) }

func (s switchedFS) Create(path string, p vfs.Perm) (vfs.File, error) {
	return s.wrap(s.FS.Create(path, p))
}

func (s switchedFS) CreateNameless(dir string, p vfs.Perm) (vfs.File, error) {
	return s.wrap(s.FS.CreateNameless(dir, p))
}

// BenchmarkChecksumCost takes turns between a store with attributes and one without,
// and reports how much longer the median turn of the first takes. A store without
// attributes still sums what it writes, so a write costs that much more.
func BenchmarkChecksumCost(b *testing.B) {
	write := func(b *testing.B, db *persist.DB, value string, turn, count int) {
		var batch persist.Batch
		for i := range count {
			batch.Store("c", strconv.Itoa(turn*count+i), value)
		}
		_, err := db.Commit(b.Context(), &batch)
		require.NoError(b, err)
	}
	operations := map[string]func(b *testing.B, db *persist.DB, value string, turn int){
		"store": func(b *testing.B, db *persist.DB, value string, turn int) { write(b, db, value, turn, 1) },
		"batch": func(b *testing.B, db *persist.DB, value string, turn int) { write(b, db, value, turn, 100) },
		"get": func(b *testing.B, db *persist.DB, _ string, _ int) {
			for i := range 100 {
				if _, err := db.Get(b.Context(), "c", strconv.Itoa(i)); err != nil {
					b.Fatal(err)
				}
			}
		},
	}
	for _, name := range []string{"store", "batch", "get"} {
		for _, size := range []int{100, 4 << 10, 64 << 10} {
			b.Run(name+"/"+strconv.Itoa(size), func(b *testing.B) {
				value := strings.Repeat("v", size)
				var stores [2]*persist.DB
				for i := range stores {
					dir := b.TempDir()
					b.Cleanup(vfs.Mount(dir, switchedFS{vfs.OS, i == 1}))
					stores[i] = open(b, dir, persist.Options{NoGC: true, CacheSize: -1})
					write(b, stores[i], value, 0, 100)
				}
				var took [2][]time.Duration
				for turn := 1; b.Loop(); turn++ {
					for _, i := range [2]int{turn % 2, 1 - turn%2} {
						start := time.Now()
						operations[name](b, stores[i], value, turn)
						took[i] = append(took[i], time.Since(start))
					}
				}
				slices.Sort(took[0])
				slices.Sort(took[1])
				with, without := took[0][b.N/2], took[1][b.N/2]
				b.ReportMetric(float64(with), "ns/op")
				b.ReportMetric(100*float64(with-without)/float64(without), "%more")
			})
		}
	}
}
