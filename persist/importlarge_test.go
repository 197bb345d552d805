package persist_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/keys"
	"github.com/fsjournal/fsjournal/persist"
)

// An import of more than one batch works from a listing, and not from the catalog.
func TestALargeImportReplacesEveryValueThatDiffers(t *testing.T) {
	const fillers = 1000
	special := []string{"0-future", "z-changed", "z-deleted", "z-expired", "z-same"}
	folder := t.TempDir()
	names := special
	for i := range fillers {
		names = append(names, fmt.Sprint("f", i))
	}
	for _, name := range names {
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte("new"), 0o600))
	}
	db, clock, dir := newClockedStore(t, persist.Retention{})
	put(t, db, "z-changed", "old")
	put(t, db, "z-same", "new")
	put(t, db, "z-expired", "new", persist.TTL(time.Minute))
	put(t, db, "z-deleted", "new")
	_, err := db.Delete(t.Context(), "c", "z-deleted")
	require.NoError(t, err)
	future := "0-future." + keys.FormatTime(clock.now().Add(48*time.Hour)) + ".txt"
	require.NoError(t, os.WriteFile(filepath.Join(dir, "c", future), []byte("old"), 0o600))
	require.NoError(t, db.Close())
	clock.advance(time.Hour)
	db = open(t, dir, persist.Options{Clock: clock.now, NoGC: true})

	done, err := db.Import(t.Context(), "c", folder, nil)
	require.NoError(t, err)
	require.Equal(t, persist.Transfer{Written: len(names) - 1, Unchanged: 1}, done)
	for _, key := range names {
		require.Equal(t, "new", text(t, db, key), key)
	}
	done, err = db.Import(t.Context(), "c", folder, nil)
	require.NoError(t, err)
	require.Equal(t, persist.Transfer{Unchanged: len(names)}, done)
}
