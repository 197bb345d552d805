package journalfs_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

func byZoe(n int) journalfs.Activity {
	a := activity(n)
	a.Key, a.Member = "zoes-"+a.Key, "user:zoe"
	return a
}

func aboutZoe(n int) journalfs.Activity {
	a := activity(n)
	a.Object = "user:zoe"
	return a
}

func TestErasureLeavesNoTrace(t *testing.T) {
	f := fresh(t)
	require.NoError(t, f.db.SetRetention(t.Context(), "journal", persist.Retention{All: true, Permanent: true}))
	f.record(byZoe(1))
	f.record(aboutZoe(500))
	f.layered()
	f.cancel("zoes-k1")
	f.record(byZoe(2))
	require.NoError(t, f.CatchUp(t.Context(), balances()))
	before, dump := f.all(), f.export(journalfs.CSV)
	require.NotEmpty(t, f.tracesOfZoe())

	erased, err := f.Erase(t.Context(), "user:zoe")
	require.NoError(t, err)
	assert.Equal(t, journalfs.Erased{Removed: 3, Cleared: 1}, erased)
	assert.Empty(t, f.tracesOfZoe())

	f = f.reopen()
	assert.Equal(t, model{entries: before}.erase("user:zoe").entries, f.all())
	_, err = f.Record(t.Context(), byZoe(1))
	require.ErrorIs(t, err, journalfs.ErrErased)
	assert.False(t, f.record(aboutZoe(500)).New)
	report, _ := f.importText(dump, plainly)
	assert.Equal(t, journalfs.ImportReport{Duplicate: 101, Refused: 3}, report)
	assert.Equal(t, int64(105), f.record(activity(600)).Position)
	assert.Empty(t, f.tracesOfZoe())

	erased, err = f.Erase(t.Context(), "user:zoe")
	require.NoError(t, err)
	assert.Zero(t, erased)
}

func TestErasureAndProjections(t *testing.T) {
	f := fresh(t).layered()
	f.record(byZoe(1))
	live, idle, failing := balances(), balances(), balances()
	idle.Name, failing.Name = "idle", "failing"
	var broken error
	failing.Apply = func(ctx context.Context, s *journalfs.State, e journalfs.Entry) error {
		return errors.Join(broken, live.Apply(ctx, s, e))
	}
	elsewhere := journalfs.Projection{Name: "elsewhere", Apply: func(context.Context, *journalfs.State, journalfs.Entry) error { return nil }}
	require.NoError(t, f.LiveProjections(t.Context(), live, failing, elsewhere))
	require.NoError(t, f.CatchUp(t.Context(), idle))

	broken = errors.New("broken")
	_, err := f.Erase(t.Context(), "user:zoe")
	require.ErrorAs(t, err, new(*journalfs.ObserverError))
	assert.Empty(t, f.tracesOfZoe())
	want := f.totalsAsState(journalfs.ByMember)
	assert.Equal(t, want, f.state("balances"))
	assert.False(t, f.status("balances").NeedsRebuild)

	broken = nil
	for _, p := range []journalfs.Projection{idle, failing} {
		_, err = f.GetState(t.Context(), p.Name, "user:1", new(int64))
		require.ErrorIs(t, err, journalfs.ErrNeedsRebuild)
		require.NoError(t, f.CatchUp(t.Context(), p))
		assert.Equal(t, want, f.state(p.Name))
	}
	assert.True(t, f.status("elsewhere").NeedsRebuild)
	require.NoError(t, f.Rebuild(t.Context(), elsewhere, time.Time{}))
	assert.False(t, f.status("elsewhere").NeedsRebuild)
}

func TestErasureAmongBusyWritersAndFromInsideARead(t *testing.T) {
	f := fresh(t)
	f.record(byZoe(1))
	f.layered()
	other := open(t, f.dir, nil, atNoon())
	ctx, stop := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	next := 100
	writer.Go(func() {
		for ; ctx.Err() == nil; next++ {
			_, err := other.Record(t.Context(), activity(next))
			assert.NoError(t, err)
		}
	})
	for e, err := range f.Read(t.Context(), journalfs.Filter{Member: "user:zoe"}) {
		require.NoError(t, err)
		_, err = f.Erase(t.Context(), e.Member)
		require.NoError(t, err)
	}
	stop()
	writer.Wait()
	assert.Equal(t, upTo(int64(next) + 1)[1:], positions(f.all()))
	assert.Empty(t, f.tracesOfZoe())
}
