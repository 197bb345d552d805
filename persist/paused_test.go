package persist_test

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/lockfile"
	"github.com/fsjournal/fsjournal/persist"
)

func TestAWriteEndsWithItsContextBehindAPausedWriter(t *testing.T) {
	for _, step := range []string{"append", "flush", "apply"} {
		t.Run(step, func(t *testing.T) {
			t.Parallel()
			db, dir := newStore(t)
			put(t, db, "first", "v")
			paused, err := lockfile.Acquire(t.Context(), filepath.Join(dir, ".fsjournal", step+".lock"), lockfile.Exclusive)
			require.NoError(t, err)
			soon, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
			defer cancel()
			_, err = db.Store(soon, "c", "held up", "v")
			require.NoError(t, paused.Release())
			require.ErrorIs(t, err, context.DeadlineExceeded)

			put(t, db, "last", "v")
			if len(found(t, db, persist.Query{})) == 3 {
				assert.ErrorIs(t, err, persist.ErrUnknownOutcome)
			}
		})
	}
}
