package journalfs_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/journalfs"
)

// forciblyTrimmed returns a journal whose live balances count entries that it has trimmed.
func forciblyTrimmed(t *testing.T) *fixture {
	f := fresh(t)
	require.NoError(t, f.LiveProjections(t.Context(), balances()))
	f.record(activity(3))
	f.record(byZoe(1))
	require.NoError(t, errorOf(f.Trim(t.Context(), journalfs.TrimOptions{Through: 2, Force: true})))
	f.record(byZoe(2))
	return f
}

func TestAnErasureKeepsStateThatCannotBeBuiltAgainUntilItIsRevised(t *testing.T) {
	for _, byPeer := range []bool{false, true} {
		ctx, f, office := t.Context(), forciblyTrimmed(t), simulated(t, atNoon())
		require.NoError(t, errorOf(office.Erase(ctx, "user:zoe")))
		erase := func() error {
			if byPeer {
				return mergeAll(office, f)
			}
			return errorOf(f.Erase(ctx, "user:zoe"))
		}
		for range 2 {
			require.ErrorIs(t, erase(), journalfs.ErrStateKept)
		}
		assert.Empty(t, f.all())
		f.record(activity(10))
		assert.Equal(t, "5", f.state("balances")["user:3"])
		assert.True(t, f.status("balances").NeedsRebuild)

		require.NoError(t, f.ReviseState(ctx, "balances", func(s *journalfs.State, erasedAt func(string) time.Time) error {
			members, err := s.Keys(ctx, "")
			for _, member := range members {
				if !erasedAt(member).IsZero() {
					require.NoError(t, s.Delete(member))
				}
			}
			return err
		}))
		assert.Empty(t, f.tracesOfZoe())
		require.NoError(t, erase())
		f.record(activity(17))
		assert.Equal(t, map[string]string{"user:3": "13"}, f.state("balances"))
		assert.False(t, f.status("balances").NeedsRebuild)
		f.requireSound()
	}
}

func TestAForgottenProjectionHoldsUpNeitherAnErasureNorATrim(t *testing.T) {
	ctx, f := t.Context(), forciblyTrimmed(t).reopen()
	require.ErrorIs(t, errorOf(f.Erase(ctx, "user:zoe")), journalfs.ErrStateKept)
	require.NoError(t, f.ForgetProjection(ctx, "balances"))
	assert.Empty(t, f.tracesOfZoe())
	require.ErrorIs(t, f.ForgetProjection(ctx, "balances"), journalfs.ErrNotFound)
	require.NoError(t, errorOf(f.Erase(ctx, "user:zoe")))
	f.trim(f.record(activity(4)).Position)
}

func TestAnErasureDropsStateThatNeedsNoTrimmedEntry(t *testing.T) {
	f, p := fresh(t), balances()
	p.Filter.Since = noon
	f.record(activity(3))
	f.record(activity(0))
	f.catchUp(p)
	require.NoError(t, errorOf(f.Trim(t.Context(), journalfs.TrimOptions{Through: 1, Force: true})))
	require.NoError(t, errorOf(f.Erase(t.Context(), "user:0")))
	f.catchUp(p)
	assert.Empty(t, f.state("balances"))
}

func TestATrimRemovesWhatAnInterruptedOneLeftOfItsArchive(t *testing.T) {
	f, path := simulated(t, atNoon()), filepath.Join(t.TempDir(), "old")
	f.record(activity(1))
	for _, suffix := range []string{".tmp-ABCD2345", ".tmp-mine"} {
		require.NoError(t, os.WriteFile(path+suffix, nil, 0o600))
	}
	require.NoError(t, errorOf(f.Trim(t.Context(), journalfs.TrimOptions{Through: 1, Archive: path})))
	assert.NoFileExists(t, path+".tmp-ABCD2345")
	assert.FileExists(t, path+".tmp-mine")
}
