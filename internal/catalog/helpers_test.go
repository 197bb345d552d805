package catalog

import (
	"log/slog"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/listing"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/internal/wal"
	"github.com/fsjournal/fsjournal/keys"
)

// fixture is a catalog on a real folder. Its watcher reports nothing by itself.
type fixture struct {
	*Catalog
	t         *testing.T
	opens     int    // of versions' files
	large     bool   // folders seem to be
	afterList func() // runs once, when a folder has been read but not yet merged
}

type hookedFS struct {
	vfs.FS
	x *fixture
}

func (h hookedFS) Open(path string) (vfs.File, error) {
	if strings.HasSuffix(path, ".txt") {
		h.x.opens++
	}
	return h.FS.Open(path)
}

func (h hookedFS) List(dir string, each func(string, vfs.Kind)) error {
	err := h.FS.List(dir, each)
	if hook := h.x.afterList; hook != nil {
		h.x.afterList = nil
		hook()
	}
	return err
}

func (h hookedFS) Stat(path string) (vfs.Info, error) {
	info, err := h.FS.Stat(path)
	if h.x.large && info.Kind == vfs.Dir {
		info.Size = 1 << 20
	}
	return info, err
}

func (hookedFS) NewWatcher(func(vfs.Event)) (vfs.Watcher, error) { return silentWatcher{}, nil }

type silentWatcher struct{}

func (silentWatcher) Add(string) error    { return nil }
func (silentWatcher) Remove(string) error { return nil }
func (silentWatcher) Close() error        { return nil }

// newFixture returns a catalog that watches the folders that it lists, or none.
func newFixture(t *testing.T, cacheSize int64, watching bool) *fixture {
	x := &fixture{t: t}
	d := disk.At(t.TempDir())
	d.FS, d.Perm = hookedFS{d.FS, x}, vfs.Private
	require.NoError(t, os.Mkdir(d.MetaPath(), 0o700))
	require.NoError(t, wal.Create(d, wal.Past{}))
	log, err := wal.Open(d, slog.Default(), time.Now().UnixNano())
	require.NoError(t, err)
	x.Catalog, err = New(d, log, listing.NewSet(d, true), cacheSize)
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, x.Close())
		require.NoError(t, log.Close())
		x.listings.Close()
	})
	x.busy.Store(true)
	if !watching {
		x.nextWatcherTry = forever
	}
	return x
}

var class = disk.Folder{Class: "c"}

func key(name string) disk.Key { return disk.Key{Class: "c", Name: name} }

func numbered(prefix string, n int) (names []string) {
	for i := range n {
		names = append(names, prefix+strconv.Itoa(i))
	}
	return names
}

// write commits a version of each key.
func (x *fixture) write(ext, data string, names ...string) (versions []disk.Version) {
	x.t.Helper()
	require.NoError(x.t, x.log.Write(x.t.Context(), func(_ wal.Pos, last int64) (ops []wal.Op, _ int64, _ error) {
		for _, name := range names {
			last++
			versions = append(versions, disk.Version{Key: key(name), Time: last, Ext: ext})
			ops = append(ops, wal.Op{Version: versions[len(versions)-1], Data: []byte(data)})
		}
		return ops, last, nil
	}))
	require.NoError(x.t, x.Follow())
	return versions
}

func (x *fixture) put(names ...string) []disk.Version    { return x.write("txt", "v", names...) }
func (x *fixture) delete(names ...string) []disk.Version { return x.write(keys.Deleted, "", names...) }

// collect removes files as GC does.
func (x *fixture) collect(versions ...disk.Version) {
	x.t.Helper()
	for _, v := range versions {
		require.NoError(x.t, os.Remove(x.dir.Path(v)))
	}
	require.NoError(x.t, x.Gone(versions...))
}

func (x *fixture) newest(name string) Found {
	x.t.Helper()
	var found [1]Found
	require.NoError(x.t, x.Lookup(x.t.Context(), new(View), []disk.Key{key(name)}, found[:]))
	return found[0]
}

func (x *fixture) get(name string) string {
	x.t.Helper()
	content, err := x.Value(x.newest(name))
	require.NoError(x.t, err)
	return string(content.Data)
}

func (x *fixture) search(r Range) (names []string) {
	x.t.Helper()
	r.Class = "c"
	page, err := x.Page(x.t.Context(), r, make([]disk.Version, 0, 1<<14))
	require.NoError(x.t, err)
	for _, v := range page {
		names = append(names, v.Name)
	}
	return names
}

func (x *fixture) subscribe(r Range) *Feed {
	feed := x.Subscribe(r)
	x.t.Cleanup(feed.Close)
	require.NoError(x.t, feed.Snapshot(x.t.Context(), nil))
	return feed
}

func (x *fixture) take(feed *Feed) []Change {
	x.t.Helper()
	feed.refreshed = time.Time{}
	changes, err := feed.Take(x.t.Context())
	require.NoError(x.t, err)
	return changes
}

func (x *fixture) passTime(d time.Duration) { x.started = x.started.Add(-d) }

func heapSize() int64 {
	runtime.GC()
	runtime.GC() // which empties pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
