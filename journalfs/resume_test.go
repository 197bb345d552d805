package journalfs_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/journalfs"
)

func TestAFollowerLearnsOfARestore(t *testing.T) {
	f := fresh(t)
	f.recordRange(0, 3)
	f.close()
	backup := t.TempDir()
	require.NoError(t, os.CopyFS(backup, os.DirFS(f.dir)))
	f = open(t, f.dir, nil, atNoon())
	f.recordRange(3, 5)
	seen, one := f.all(), journalfs.Filter{Limit: 1}

	f = open(t, backup, nil, atNoon())
	_, err := collect(f.Follow(t.Context(), journalfs.Filter{After: 5}))
	require.ErrorIs(t, err, journalfs.ErrDiverged)
	f.recordRange(10, 15)
	_, err = collect(f.Resume(t.Context(), seen[4], one))
	require.ErrorIs(t, err, journalfs.ErrDiverged)

	expectNext := func(last journalfs.Entry) {
		t.Helper()
		got, err := collect(f.Resume(t.Context(), last, one))
		require.NoError(t, err)
		assert.Equal(t, []int64{last.Position + 1}, positions(got))
	}
	expectNext(journalfs.Entry{})
	expectNext(seen[2])
	_, err = f.Erase(t.Context(), seen[1].Member)
	require.NoError(t, err)
	expectNext(seen[1])
}
