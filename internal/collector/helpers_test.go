package collector

import (
	"context"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/gc"
	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/listing"
	"github.com/fsjournal/fsjournal/internal/retention"
	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/internal/wal"
	"github.com/fsjournal/fsjournal/keys"
)

// fixture is a collector on a simulated disk, with a simulated clock.
type fixture struct {
	*Collector
	t       *testing.T
	process *simfs.Process
}

var quiet = slog.New(slog.DiscardHandler)

func clock() int64 { return time.Now().UnixNano() }

func withCollector(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Millisecond + 1) // a round time would look like FAT's
		p := simfs.New(simfs.Options{}).Start(nil)
		defer p.Exit()
		d := disk.At(p.Path("store"))
		require.NoError(t, vfs.MkdirAll(d.FS, d.MetaPath(), d.Perm))
		require.NoError(t, AllowHolds(d))
		require.NoError(t, wal.Create(d, wal.Past{}))
		log, err := wal.Open(d, quiet, clock())
		require.NoError(t, err)
		settings, err := retention.Load(d, log.LastTime)
		require.NoError(t, err)
		index, err := catalog.New(d, log, listing.NewSet(d, false), 0)
		require.NoError(t, err)
		defer func() {
			p.SetHook(nil)
			require.NoError(t, index.Close())
			require.NoError(t, log.Close())
		}()
		test(t, &fixture{New(d, log, index, settings, clock, func(context.Context, []disk.Version, bool) error { return nil }), t, p})
	})
}

func key(name string) disk.Key { return disk.Key{Class: "c", Name: name} }

func (x *fixture) write(name, ext, data string) disk.Version {
	x.t.Helper()
	time.Sleep(time.Millisecond)
	v := disk.Version{Key: key(name), Time: clock(), Ext: ext}
	require.NoError(x.t, x.log.Write(x.t.Context(), func(wal.Pos, int64) ([]wal.Op, int64, error) {
		return []wal.Op{{Version: v, Data: []byte(data)}}, v.Time, nil
	}))
	return v
}

func (x *fixture) put(name string) disk.Version    { return x.write(name, "txt", "value") }
func (x *fixture) delete(name string) disk.Version { return x.write(name, keys.Deleted, "") }

func (x *fixture) checkpoint() {
	x.t.Helper()
	require.NoError(x.t, x.log.Checkpoint(x.t.Context()))
}

func (x *fixture) retain(r gc.Retention) {
	x.t.Helper()
	require.NoError(x.t, x.settings.Update(x.t.Context(), "c", clock(), x.log.PendingOf, func(old *gc.Retention) { *old = r }))
	require.NoError(x.t, x.settings.Reload())
}

func (x *fixture) pass() gc.Report {
	x.t.Helper()
	r, err := x.Pass(x.t.Context(), "")
	require.NoError(x.t, err)
	return r
}

func (x *fixture) sweep(full bool) gc.Report {
	x.t.Helper()
	r, err := x.Sweep(x.t.Context(), full)
	require.NoError(x.t, err)
	return r
}

func (x *fixture) saveByHand(path, text string) {
	x.t.Helper()
	require.NoError(x.t, vfs.ReplaceFile(x.dir.FS, path, []byte(text), x.dir.Perm))
}

func (x *fixture) exists(path string) bool {
	_, err := x.dir.FS.Lstat(path)
	return err == nil
}

// requireFiles checks which versions have files.
func (x *fixture) requireFiles(want ...disk.Version) {
	x.t.Helper()
	var have []disk.Version
	require.NoError(x.t, x.dir.Walk(disk.Folder{}, func(f disk.Folder, entries []disk.Entry) error {
		for _, e := range entries {
			if e.Role == disk.VersionFile {
				have = append(have, disk.Version{Key: f.Key(e.Segment), Time: e.Time, Ext: e.Ext})
			}
		}
		return nil
	}))
	require.ElementsMatch(x.t, want, have)
}

// on runs act before the first call of some kinds on a path. Its error fails the call.
func (x *fixture) on(path string, act func() error, ops ...simfs.Op) {
	x.process.SetHook(func(c simfs.Call) error {
		if x.process.Path(c.Path) != path || !slices.Contains(ops, c.Op) {
			return nil
		}
		x.process.SetHook(nil)
		return act()
	})
}
