package journalfs_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/journalfs"
)

func TestNewVersionRebuildsOnce(t *testing.T) {
	f := fresh(t)
	f.recordRange(0, 3)
	var seen []int64
	p := mailer(&seen)
	p.Version = 1
	require.NoError(t, f.SetCheckpoint(t.Context(), p.Name, 2))
	f.catchUp(p)
	assert.Equal(t, []int64{3}, seen)
	p.Version = 2
	f.catchUp(p)
	f.catchUp(p)
	assert.Equal(t, []int64{3, 1, 2, 3}, seen)

	seen, p.Version = nil, 3
	p.Reset = func(context.Context, *journalfs.State, time.Time) error { return nil }
	require.NoError(t, f.Rebuild(t.Context(), p, noon))
	assert.Equal(t, upTo(3), seen, "no part of another version's state is kept")
}

func TestProgramsThatDisagreeRebuildOnce(t *testing.T) {
	for message, upgrade := range map[string]func(*journalfs.Projection){
		"has Version 0 in this program, but 1": func(p *journalfs.Projection) { p.Version = 1 },
		"was replaced by another":              func(p *journalfs.Projection) { p.Filter.Verbs = []string{"page.*", "order.*"} },
	} {
		older := fresh(t)
		older.recordRange(0, 3)
		newer := open(t, older.dir, nil, atNoon())
		var seen []int64
		before, after := noting(&seen), noting(&seen)
		upgrade(&after)
		require.NoError(t, older.LiveProjections(t.Context(), before))
		seen = nil
		require.NoError(t, newer.LiveProjections(t.Context(), after))
		for i := 3; i < 9; i += 2 {
			_, err := older.Record(t.Context(), activity(i))
			require.ErrorAs(t, err, new(*journalfs.ObserverError))
			require.ErrorIs(t, err, journalfs.ErrInvalidArgument)
			require.ErrorContains(t, err, message)
			newer.record(activity(i + 1))
		}
		assert.Equal(t, upTo(9), seen)

		seen = nil
		require.NoError(t, older.Rebuild(t.Context(), before, time.Time{}))
		older.record(activity(9))
		assert.Equal(t, upTo(10), seen)
	}
}
