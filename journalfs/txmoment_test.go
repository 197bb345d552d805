package journalfs_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

func TestATransactionFindsNoOtherEntryAtThePositionOfItsOwn(t *testing.T) {
	f, ctx := fresh(t), t.Context()
	runs := 0
	require.NoError(t, f.db.Transact(ctx, func(tx *persist.Tx) error {
		runs++
		require.NoError(t, recordIn(ctx, f.Journal, tx, activity(1)))
		if runs > 1 {
			return nil
		}
		_, err := f.In(tx).Find(ctx, "k2")
		require.ErrorIs(t, err, journalfs.ErrNotFound)
		_, err = f.Record(ctx, activity(2))
		require.NoError(t, err)
		_, err = f.In(tx).Find(ctx, "k2")
		assert.ErrorIs(t, err, journalfs.ErrNotFound)
		return nil
	}))
	assert.Equal(t, 2, runs)
}
