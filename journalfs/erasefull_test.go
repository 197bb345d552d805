package journalfs_test

import (
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

func TestErasureOnAFullDisk(t *testing.T) {
	for _, c := range []struct {
		packs, perPack, stateKeys int
		reopen                    bool
	}{{0, 0, 1, false}, {6, 6000, 1, false}, {6, 6000, 1, true}, {1, 2000, 1500, false}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			disk := simfs.New(simfs.Options{})
			process := disk.Start(nil)
			t.Cleanup(process.Exit)
			start := func() *fixture {
				return open(t, process.Path("store"), &persist.Options{NoGC: true, Logger: slog.New(slog.DiscardHandler)}, atNoon())
			}
			f := start()
			for i := range c.packs {
				f.record(byZoe(i))
				f.record(aboutZoe(1e6 + i))
				f.recordRange(i*c.perPack, (i+1)*c.perPack)
				f.cancel(byZoe(i).Key)
			}
			f.record(byZoe(100))
			f.catchUp(journalfs.Projection{Name: "p", Apply: func(_ context.Context, s *journalfs.State, e journalfs.Entry) error {
				return s.Put(fmt.Sprint(e.Position%int64(c.stateKeys)), e.Member)
			}})
			want := model{entries: f.all()}.erase("user:zoe").entries
			_, err := f.db.GC(t.Context())
			require.NoError(t, err)
			if c.reopen {
				f.close()
			}
			disk.SetCapacity(disk.Used())
			if c.reopen {
				f = start()
				disk.SetCapacity(disk.Used())
			}

			erased, err := f.Erase(t.Context(), "user:zoe")
			require.NoError(t, err)
			assert.Equal(t, journalfs.Erased{Removed: int64(2*c.packs + 1), Cleared: int64(c.packs)}, erased)
			require.NoError(t, noTrace(f.dir))
			f.close()
			f = start()
			assert.True(t, len(want) == 0 && len(f.all()) == 0 || reflect.DeepEqual(want, f.all()))
			_, err = f.Record(t.Context(), byZoe(100))
			require.ErrorIs(t, err, journalfs.ErrErased)
		})
	}
}

func TestErasureOnAFullDiskSurvivesPowerCuts(t *testing.T) {
	disk := simfs.New(simfs.Options{})
	process := disk.Start(nil)
	t.Cleanup(process.Exit)
	opts := &persist.Options{NoGC: true, Logger: slog.New(slog.DiscardHandler)}
	f := open(t, process.Path("store"), opts, atNoon())
	f.record(byZoe(0))
	for i := range 2 {
		f.recordRange(i*700, (i+1)*700)
		f.cancel(byZoe(i).Key)
		f.record(byZoe(i + 1))
	}
	want := model{entries: f.all()}.erase("user:zoe").entries
	_, err := f.db.GC(t.Context())
	require.NoError(t, err)
	disk.SetCapacity(disk.Used())

	var mu sync.Mutex
	var cuts []*simfs.Disk
	process.SetHook(func(c simfs.Call) error {
		if c.Op == simfs.SyncData || c.Op == simfs.SyncAll {
			mu.Lock()
			defer mu.Unlock()
			cuts = append(cuts, disk.Cut(uint64(len(cuts))))
		}
		return nil
	})
	_, err = f.Erase(t.Context(), "user:zoe")
	require.NoError(t, err)
	f.close()

	partial := 0
	for _, cut := range cuts {
		cut.SetCapacity(0)
		restarted := cut.Start(nil)
		f := open(t, restarted.Path("store"), opts, atNoon())
		left := f.read(journalfs.Filter{Member: "user:zoe"})
		for _, e := range left {
			_, err := f.Find(t.Context(), e.Key)
			require.NoError(t, err, "no cancellation outlives its activity")
		}
		if 0 < len(left) && len(left) < 5 {
			partial++
		}
		_, err := f.Erase(t.Context(), "user:zoe")
		require.NoError(t, err)
		require.NoError(t, noTrace(f.dir))
		require.Equal(t, want, f.all())
		f.close()
		restarted.Exit()
	}
	assert.Positive(t, partial)
}

// fillable returns a journal without GC, and its disk for the test to fill.
func fillable(t *testing.T) (*fixture, *simfs.Disk) {
	disk := simfs.New(simfs.Options{})
	process := disk.Start(nil)
	t.Cleanup(process.Exit)
	return open(t, process.Path("store"), &persist.Options{NoGC: true, Logger: slog.New(slog.DiscardHandler)}, atNoon()), disk
}

// fullWithDeferred returns a journal of three packs on a full disk, with 800 KB of deferred files still to be made.
func fullWithDeferred(t *testing.T) *fixture {
	f, disk := fillable(t)
	for i := range 3 {
		f.record(byZoe(i))
		f.recordRange(i*4000, (i+1)*4000)
	}
	_, err := f.db.GC(t.Context())
	require.NoError(t, err)
	var b persist.Batch
	for i := range 200 {
		b.Store("sessions", fmt.Sprint(i), "v", persist.Deferred())
	}
	_, err = f.db.Commit(t.Context(), &b)
	require.NoError(t, err)
	disk.SetCapacity(disk.Used())
	return f
}

func TestATrimMakesRoomForDeferredFiles(t *testing.T) {
	f := fullWithDeferred(t)
	_, err := f.Trim(t.Context(), journalfs.TrimOptions{Through: 12_000})
	require.NoError(t, err)
	assert.Len(t, f.all(), 3)
}

func TestAnErasureGoesOnWhileDeferredFilesHaveNoRoom(t *testing.T) {
	f := fullWithDeferred(t)
	_, err := f.Erase(t.Context(), "user:zoe")
	require.NoError(t, err)
	require.NoError(t, noTrace(f.dir))
	assert.Len(t, f.all(), 12_000)
}
