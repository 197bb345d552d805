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
