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

// largeFolder makes files with some names and a thousand others, which all hold "new".
func largeFolder(t *testing.T, names ...string) (folder string, all []string) {
	folder = t.TempDir()
	for i := range 1000 {
		names = append(names, fmt.Sprint("f", i))
	}
	for _, name := range names {
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte("new"), 0o600))
	}
	return folder, names
}

// An import of more than one batch works from a listing, and not from the catalog.
func TestALargeImportReplacesEveryValueThatDiffers(t *testing.T) {
	folder, names := largeFolder(t, "0-future", "z-changed", "z-deleted", "z-expired", "z-same")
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

func TestALargeImportWinsThoughTheClockGoesBackMeanwhile(t *testing.T) {
	folder, _ := largeFolder(t, "z")
	db, clock, dir := newClockedStore(t, persist.Retention{})
	clock.advance(time.Minute)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "c", "z."+keys.FormatTime(clock.now())+".txt"), []byte("old"), 0o600))
	clock.advance(time.Second)
	_, err := db.Import(t.Context(), "c", folder, func(int64, int64) { clock.elapsed.Store(0) })
	require.NoError(t, err)
	require.Equal(t, "new", text(t, db, "z"))
}
