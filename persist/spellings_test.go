package persist_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/persist"
)

func TestABatchKeepsKeysApartThatTheFileSystemFolds(t *testing.T) {
	process := simfs.New(simfs.Options{Fold: true}).Start(nil)
	defer process.Exit()
	names := []string{"foo", "FOO", "Foo", "caf\u00e9", "cafe\u0301"}
	var batch persist.Batch
	for _, name := range names {
		batch.Store("c", name, name)
	}
	db, err := persist.Open(process.Path("store"), nil)
	require.NoError(t, err)
	versions, err := db.Commit(t.Context(), &batch)
	require.NoError(t, err)
	require.NoError(t, db.Close())

	db, err = persist.Open(process.Path("store"), nil)
	require.NoError(t, err)
	found, err := db.Fetch(t.Context(), "c", names...)
	require.NoError(t, err)
	for i, name := range names {
		assert.Equal(t, name, found[i].String())
		assert.Equal(t, versions[i], found[i].Version)
	}
	require.NoError(t, db.Close())
}
