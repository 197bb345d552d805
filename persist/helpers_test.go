package persist_test

import (
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
)

// open opens a store that collects only when told to, unless options say otherwise.
func open(t testing.TB, dir string, opts ...persist.Options) *persist.DB {
	t.Helper()
	options := append(opts, persist.Options{NoGC: true})[0]
	db, err := persist.Open(dir, &options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}

func newStore(t testing.TB) (*persist.DB, string) {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "store")
	return open(t, dir), dir
}

func put(t testing.TB, db *persist.DB, key string, value any, opts ...persist.WriteOption) persist.Version {
	t.Helper()
	v, err := db.Store(t.Context(), "c", key, value, opts...)
	require.NoError(t, err)
	return v
}

func text(t testing.TB, db *persist.DB, key string) string {
	t.Helper()
	o, err := db.Get(t.Context(), "c", key)
	require.NoError(t, err)
	return string(o.Data)
}

func collect[T any](t testing.TB, seq iter.Seq2[T, error]) (all []T) {
	t.Helper()
	for v, err := range seq {
		require.NoError(t, err)
		all = append(all, v)
	}
	return all
}

func firstError[T any](seq iter.Seq2[T, error]) error {
	for _, err := range seq {
		if err != nil {
			return err
		}
	}
	return nil
}

func found(t testing.TB, db *persist.DB, q persist.Query) (keys []string) {
	t.Helper()
	for _, v := range collect(t, db.Search(t.Context(), q)) {
		keys = append(keys, v.Key)
	}
	return keys
}

// files returns the content of every file below dir, by its relative path,
// leaving out the store's own folder.
func files(t testing.TB, dir string) map[string]string {
	t.Helper()
	all := map[string]string{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() || strings.HasPrefix(path, ".fsjournal") || path == ".gitignore" || d.Name() == ".retention.json" {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, path))
		all[path] = string(data)
		return err
	}))
	return all
}

// clock is a time that moves only when told to.
type clock struct{ elapsed atomic.Int64 }

var epoch = time.Date(2027, 1, 2, 14, 36, 5, 0, time.UTC)

func (c *clock) now() time.Time          { return epoch.Add(time.Duration(c.elapsed.Load())) }
func (c *clock) advance(d time.Duration) { c.elapsed.Add(int64(d)) }

func newClockedStore(t testing.TB, r persist.Retention) (*persist.DB, *clock, string) {
	t.Helper()
	c, dir := new(clock), t.TempDir()
	return open(t, dir, persist.Options{NoGC: true, Clock: c.now, Retention: map[string]persist.Retention{"c": r}}), c, dir
}

func sweep(t testing.TB, db *persist.DB) {
	t.Helper()
	_, err := db.GC(t.Context())
	require.NoError(t, err)
}
