package journalfs_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/journalfs"
)

func init() {
	marking := step{name: "mark", do: func(ctx context.Context, s *site) error {
		return vfs.Ignore(s.MarkForRebuild(ctx, "balances"), journalfs.ErrNotFound)
	}}
	dropping := step{name: "drop", do: func(ctx context.Context, s *site) error {
		return vfs.Ignore(s.ForgetProjection(ctx, "balances"), journalfs.ErrNotFound)
	}}
	slowScripts["mark and drop"] = []step{recording(activity(0), activity(1)), catchUp, marking, dropping, catchUp}
}

func TestAMarkRebuildsALiveProjectionOnce(t *testing.T) {
	f, applied := fresh(t), 0
	counter := journalfs.Projection{Name: "mailer", Apply: func(context.Context, *journalfs.State, journalfs.Entry) error {
		applied++
		return nil
	}}
	require.NoError(t, f.LiveProjections(t.Context(), counter))
	f.recordRange(0, 3)
	require.NoError(t, f.MarkForRebuild(t.Context(), "mailer"))
	assert.True(t, f.status("mailer").NeedsRebuild)
	_, err := f.Trim(t.Context(), journalfs.TrimOptions{Through: 1})
	require.ErrorIs(t, err, journalfs.ErrStillNeeded)

	f.record(activity(3))
	f.record(activity(4))
	assert.Equal(t, 3+5, applied)
	assert.False(t, f.status("mailer").NeedsRebuild)
	require.ErrorIs(t, f.MarkForRebuild(t.Context(), "typo"), journalfs.ErrNotFound)
}

func TestADroppedProjectionThatStillRunsStartsAgain(t *testing.T) {
	f := fresh(t)
	require.NoError(t, f.LiveProjections(t.Context(), balances()))
	f.recordRange(0, 5)
	require.NoError(t, f.ForgetProjection(t.Context(), "balances"))
	assert.Empty(t, f.state("balances"))
	f.record(activity(5))
	assert.Equal(t, f.totalsAsState(journalfs.ByMember), f.state("balances"))
}

func TestErasureReachesTheHistoryOfADroppedProjection(t *testing.T) {
	f := fresh(t)
	f.record(byZoe(1))
	require.NoError(t, f.CatchUp(t.Context(), balances()))
	require.NoError(t, f.ForgetProjection(t.Context(), "balances"))
	_, err := f.Erase(t.Context(), "user:zoe")
	require.NoError(t, err)
	assert.Empty(t, f.tracesOfZoe())
}
