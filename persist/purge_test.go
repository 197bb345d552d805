package persist_test

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
)

func TestPurgeNamesACopiedFolderBesideTheClass(t *testing.T) {
	for _, c := range []struct{ from, to string }{{"c", "old"}, {"c", ".old/c"}, {".fsjournal", ".fsjournal.bak"}} {
		dir := t.TempDir()
		db := open(t, dir)
		put(t, db, "d/k", "secret")
		require.NoError(t, os.CopyFS(filepath.Join(dir, c.to), os.DirFS(filepath.Join(dir, c.from))))
		err := db.Purge(t.Context(), "c", "d/k")
		require.ErrorIs(t, err, persist.ErrCopies)
		require.ErrorContains(t, err, filepath.Join(dir, c.to))
		require.NoError(t, os.RemoveAll(filepath.Join(dir, c.to)))
		require.NoError(t, db.Purge(t.Context(), "c", "d/k"))
	}
}

func TestPurgeFollowsRenamesBack(t *testing.T) {
	dir := t.TempDir()
	db := open(t, dir, persist.Options{Retention: map[string]persist.Retention{"c": {All: true}}})
	rename := func(from, to string) {
		_, err := db.Rename(t.Context(), "c", from, to)
		require.NoError(t, err)
	}
	put(t, db, "first", "secret")
	rename("first", "d/second")
	rename("d/second", "third")
	require.NoError(t, db.Purge(t.Context(), "c", "third"))
	assert.Empty(t, files(t, dir))

	put(t, db, "reused", "secret")
	rename("reused", "moved")
	put(t, db, "reused", "its own history")
	put(t, db, "reused", "its own value")
	require.NoError(t, db.Purge(t.Context(), "c", "moved"))
	assert.ElementsMatch(t, []string{"", "its own history", "its own value"}, slices.Collect(maps.Values(files(t, dir))))
}

func TestAKeyNamedLikeALogDoesNotFailAPurge(t *testing.T) {
	dir := t.TempDir()
	db := open(t, dir)
	aside := filepath.Join(dir, ".fsjournal", "aside", "1", "logs")
	require.NoError(t, os.MkdirAll(aside, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(aside, "access.log.1.20270102T143605_000000000Z.txt"), []byte("line"), 0o600))
	put(t, db, "k", "secret")
	require.NoError(t, db.Purge(t.Context(), "c", "k"))
}
