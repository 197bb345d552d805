package persist_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
)

// BenchmarkChangesWithNothingNew is the cost of a call: 2,000 keys, and 20,000 changes in the log.
func BenchmarkChangesWithNothingNew(b *testing.B) {
	db, _ := newStore(b)
	var batch persist.Batch
	for i := range 2000 {
		batch.Store("c", strconv.Itoa(i), "v")
	}
	for range 10 {
		_, err := db.Commit(b.Context(), &batch)
		require.NoError(b, err)
		sweep(b, db)
	}
	require.NoError(b, db.Checkpoint(b.Context()))
	cursor := collect(b, db.Changes(b.Context(), persist.Cursor{}, persist.ChangeQuery{}))[0].Cursor
	for b.Loop() {
		require.Len(b, collect(b, db.Changes(b.Context(), cursor, persist.ChangeQuery{})), 1)
	}
}
