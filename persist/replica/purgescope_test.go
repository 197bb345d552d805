package replica

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/syncnames"
	"github.com/fsjournal/fsjournal/persist"
)

func TestAPurgeDiscardsNoLoserOfAKeyThatOnlyEndsInTheSameHash(t *testing.T) {
	db, err := persist.Open(t.TempDir(), &persist.Options{NoGC: true})
	require.NoError(t, err)
	defer func() { require.NoError(t, db.Close()) }()
	r, id := New(db, nil), syncnames.Of("wages", "ann")
	var b persist.Batch
	storeCopy(&b, disk.Key{Class: "wages", Name: "ann"}, id.ConflictPrefix()+removedPrefix+"x", "v", "txt")
	_, err = db.Commit(t.Context(), &b)
	require.NoError(t, err)

	leftAfter := func(purged syncnames.ID) []Conflict {
		require.NoError(t, r.discardRemoved(t.Context(), map[syncnames.ID][]dot{purged: nil}))
		left, err := r.Conflicts(t.Context())
		require.NoError(t, err)
		return left
	}
	require.Len(t, leftAfter("sales/"+id[len("wages/"):]), 1)
	require.Empty(t, leftAfter(id))
}
