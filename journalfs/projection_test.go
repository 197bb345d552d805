package journalfs_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

// watched returns balances, calling before with each entry after it has written.
func watched(before func(journalfs.Entry) error) journalfs.Projection {
	p := balances()
	p.Apply = func(ctx context.Context, s *journalfs.State, e journalfs.Entry) error {
		return errors.Join(balances().Apply(ctx, s, e), before(e))
	}
	return p
}

func noting(seen *[]int64) journalfs.Projection {
	return watched(func(e journalfs.Entry) error { *seen = append(*seen, e.Position); return nil })
}

func TestCheckpointPassesWhatTheFilterDrops(t *testing.T) {
	f := fresh(t)
	f.record(byZoe(1))
	f.recordRange(0, 1000)
	f.record(byZoe(2))
	f.recordRange(1000, 1005)
	var seen []int64
	p := noting(&seen)
	p.Filter.Member = "user:zoe"
	require.NoError(t, f.CatchUp(t.Context(), p))
	assert.Equal(t, []int64{1, 1002}, seen)
	assert.Equal(t, journalfs.ProjectionStatus{Name: "balances", Position: 1007, UpdatedAt: noon}, f.status("balances"))
}

func TestFailedApplyIsNamedAndNotPassed(t *testing.T) {
	f := fresh(t)
	f.recordRange(0, 10)
	broken := errors.New("broken")
	err := f.CatchUp(t.Context(), watched(func(e journalfs.Entry) error { return map[int64]error{7: broken}[e.Position] }))
	require.ErrorIs(t, err, broken)
	require.EqualError(t, err, "projection balances at position 7: broken")
	assert.Equal(t, int64(4), f.status("balances").Lag)

	var seen []int64
	require.NoError(t, f.CatchUp(t.Context(), noting(&seen)))
	assert.Equal(t, []int64{7, 8, 9, 10}, seen)
	assert.Equal(t, f.totalsAsState(journalfs.ByMember), f.state("balances"))
}

func TestCatchUpSkipsNothingWhileAWriterIsHeld(t *testing.T) {
	disk := simfs.New(simfs.Options{})
	start := func() (*simfs.Process, *fixture) {
		process := disk.Start(nil)
		t.Cleanup(process.Exit)
		return process, open(t, process.Path("store"), &persist.Options{NoGC: true}, atNoon())
	}
	process, held := start()
	_, f := start()
	held.record(activity(1000))
	trap := crashtest.NewTrap(func(c simfs.Call) bool { return c.Op == simfs.SyncData })
	process.SetHook(trap.Hook)
	sprung, finish := trap.Run(func() error {
		_, err := held.Record(t.Context(), activity(1001))
		return err
	})
	require.True(t, sprung)

	var seen []int64
	var writers sync.WaitGroup
	for w := range 7 {
		writers.Go(func() {
			for n := range 10 {
				_, err := f.Record(t.Context(), activity(10*w+n))
				assert.NoError(t, errors.Join(err, f.CatchUp(t.Context(), noting(&seen))))
			}
		})
	}
	briefly, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
	defer cancel()
	early, err := collect(f.Read(briefly, journalfs.Filter{}))
	assert.NoError(t, err)
	assert.Len(t, early, 1, "nothing is shown before it is durable")
	<-briefly.Done() // while the others pile up behind it
	require.NoError(t, finish())
	writers.Wait()
	require.NoError(t, f.CatchUp(t.Context(), noting(&seen)))
	assert.Equal(t, upTo(72), seen)
}

func TestRebuildIsHiddenUntilDoneAndResumes(t *testing.T) {
	f := fresh(t).layered()
	require.NoError(t, f.CatchUp(t.Context(), balances()))
	old := f.state("balances")
	f.recordRange(100, 110)
	broken := errors.New("broken")
	require.ErrorIs(t, f.Rebuild(t.Context(), watched(func(e journalfs.Entry) error {
		assert.Equal(t, old, f.state("balances"))
		return map[int64]error{105: broken}[e.Position]
	}), time.Time{}), broken)

	f = f.reopen()
	assert.True(t, f.status("balances").Rebuilding)
	var seen []int64
	require.NoError(t, f.CatchUp(t.Context(), noting(&seen)))
	assert.Equal(t, upTo(110)[104:], seen)
	assert.Equal(t, f.totalsAsState(journalfs.ByMember), f.state("balances"))
	keys, err := f.db.FetchPrefix(t.Context(), "journal.state", "")
	require.NoError(t, err)
	assert.Len(t, keys, 7, "the old generation is gone")
}

func TestRebuildFromADateWhileBehind(t *testing.T) {
	since, applied := noon.Truncate(24*time.Hour), 0
	daily := journalfs.Projection{
		Name: "daily", BatchSize: 7,
		Apply: func(ctx context.Context, s *journalfs.State, e journalfs.Entry) error {
			applied++
			return addTo(ctx, s, e.OccurredAt.Format(time.DateOnly), e.Delta())
		},
		Reset: func(ctx context.Context, s *journalfs.State, since time.Time) error {
			days, err := s.Keys(ctx, "")
			for _, day := range days {
				if day >= since.Format(time.DateOnly) {
					err = errors.Join(err, s.Delete(day))
				}
			}
			return err
		},
	}
	f := fresh(t).layered()
	require.NoError(t, f.CatchUp(t.Context(), daily))
	f.recordRange(100, 150)
	f.cancel("k90")
	applied = 0
	require.NoError(t, f.Rebuild(t.Context(), daily, since))
	assert.Equal(t, 13+51, applied)
	assert.Equal(t, f.totalsAsState(journalfs.ByDay), f.state("daily"))

	require.NoError(t, f.CatchUp(t.Context(), balances()))
	require.NoError(t, f.Rebuild(t.Context(), balances(), since))
	assert.Equal(t, f.totalsAsState(journalfs.ByMember), f.state("balances"), "with no Reset, it is whole")
}

func TestLiveProjections(t *testing.T) {
	f := fresh(t)
	f.recordRange(0, 5)
	var broken error
	require.NoError(t, f.LiveProjections(t.Context(), watched(func(journalfs.Entry) error { return broken })))
	assert.Zero(t, f.status("balances").Lag)

	broken = errors.New("broken")
	got, err := f.Record(t.Context(), activity(5))
	require.ErrorAs(t, err, new(*journalfs.ObserverError))
	assert.True(t, got.New)
	assert.Equal(t, int64(1), f.status("balances").Lag)

	broken = nil
	assert.False(t, f.record(activity(5)).New)
	assert.Zero(t, f.status("balances").Lag)
	f.cancel("k1")
	assert.Equal(t, f.totalsAsState(journalfs.ByMember), f.state("balances"))
}

func TestLiveProjectionIsCurrentForEachOfManyWriters(t *testing.T) {
	first := fresh(t)
	var writers sync.WaitGroup
	for i, f := range []*fixture{first, open(t, first.dir, nil, atNoon())} {
		require.NoError(t, f.LiveProjections(t.Context(), balances()))
		for w := range 4 {
			writers.Go(func() {
				for n := range 15 {
					got, err := f.Record(t.Context(), activity(100*i+15*w+n))
					assert.NoError(t, err)
					status, err := f.Status(t.Context())
					if assert.NoError(t, err) {
						assert.GreaterOrEqual(t, status.Projections[0].Position, got.Position)
					}
				}
			})
		}
	}
	writers.Wait()
	assert.Equal(t, first.totalsAsState(journalfs.ByMember), first.state("balances"))
}

func TestLiveProjectionMayRecord(t *testing.T) {
	f := fresh(t)
	badges := journalfs.Projection{Name: "badges", Filter: journalfs.Filter{Verbs: []string{"page.*"}},
		Apply: func(ctx context.Context, _ *journalfs.State, e journalfs.Entry) error {
			_, err := f.Record(ctx, journalfs.Activity{Key: "badge:" + e.Member, Member: e.Member, Verb: "badge.earned", Quantity: 50})
			return err
		}}
	require.NoError(t, f.LiveProjections(t.Context(), balances(), badges))
	f.record(activity(1))
	assert.Equal(t, map[string]string{"user:1": "52"}, f.state("balances"))
}

func TestSetCheckpoint(t *testing.T) {
	f := fresh(t)
	f.recordRange(0, 5)
	require.ErrorIs(t, f.SetCheckpoint(t.Context(), "balances", 6), journalfs.ErrInvalidArgument)
	require.ErrorIs(t, f.SetCheckpoint(t.Context(), "../x", 1), journalfs.ErrInvalidArgument)
	require.NoError(t, f.SetCheckpoint(t.Context(), "balances", 3))
	var seen []int64
	require.NoError(t, f.CatchUp(t.Context(), noting(&seen)))
	assert.Equal(t, []int64{4, 5}, seen)
	assert.ErrorIs(t, f.SetCheckpoint(t.Context(), "balances", 3), journalfs.ErrInvalidArgument)
}

func TestStateRefusesAValueThatWouldBeLost(t *testing.T) {
	f := fresh(t)
	f.record(activity(1))
	err := f.CatchUp(t.Context(), journalfs.Projection{Name: "p", Apply: func(_ context.Context, s *journalfs.State, _ journalfs.Entry) error {
		return s.Put("k", struct{ hidden int }{1})
	}})
	assert.ErrorIs(t, err, persist.ErrUnserializable)
}
