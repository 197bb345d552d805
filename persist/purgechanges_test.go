package persist_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPurgeKeepsTheChangesToOtherKeys(t *testing.T) {
	db, _ := newStore(t)
	start := present(t, db)
	for _, key := range []string{"old name", "kept", "deleted"} {
		put(t, db, key, "1")
	}
	_, err := db.Delete(t.Context(), "c", "deleted")
	require.NoError(t, err)
	_, err = db.Rename(t.Context(), "c", "old name", "purged")
	require.NoError(t, err)
	require.NoError(t, db.Purge(t.Context(), "c", "purged"))
	expectChanges(t, db, start, "kept", "deleted", "deleted:deleted", "notice")
	require.NoError(t, db.PurgeHistory(t.Context(), "c"))
	expectChanges(t, db, start, "kept", "notice", "notice")
}
