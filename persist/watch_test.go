package persist_test

import (
	"context"
	"iter"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
)

// watch returns a function that waits for the next change.
func watch(t *testing.T, db *persist.DB, prefix string, after persist.Version) func() persist.Change {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	next, stop := iter.Pull2(db.Watch(ctx, "c", prefix, after))
	t.Cleanup(func() { cancel(); stop() })
	return func() persist.Change {
		t.Helper()
		change, err, _ := next()
		require.NoError(t, err)
		return change
	}
}

func TestWatchGivesAnotherOpenersWritesInOrder(t *testing.T) {
	db, dir := newStore(t)
	put(t, db, "in/before", "v")
	next := watch(t, open(t, dir, persist.Options{ReadOnly: true}), "in/", persist.Version{})
	want := []persist.Version{put(t, db, "in/z", "v"), put(t, db, "in/new/a", "v"), put(t, db, "in/z", "v")}
	put(t, db, "out", "v")
	deleted, err := db.Delete(t.Context(), "c", "in/before")
	require.NoError(t, err)
	for _, v := range append(want, deleted) {
		assert.Equal(t, persist.Change{Version: v}, next())
	}
}

func TestWatchResumes(t *testing.T) {
	db, _, _ := newClockedStore(t, persist.Retention{})
	seen := put(t, db, "seen", "v")
	put(t, db, "twice", "v")
	once, twice := put(t, db, "once", "v"), put(t, db, "twice", "v")
	next := watch(t, db, "", seen)
	assert.Equal(t, persist.Change{Version: once}, next())
	assert.Equal(t, persist.Change{Version: twice, Skipped: true}, next())

	deleted, err := db.Delete(t.Context(), "c", "seen")
	require.NoError(t, err)
	sweep(t, db)
	assert.Equal(t, persist.Change{Version: deleted}, watch(t, db, "", twice)())
}

func TestSlowWatcherGetsTheLatestState(t *testing.T) {
	db, _ := newStore(t)
	next := watch(t, db, "", persist.Version{})
	const writes, perBatch = 4200, 30
	var versions []persist.Version
	for range writes / perBatch {
		var b persist.Batch
		for i := range perBatch {
			b.Store("c", strconv.Itoa(i), "")
		}
		written, err := db.Commit(t.Context(), &b)
		require.NoError(t, err)
		versions = append(versions, written...)
	}

	count, change := 1, next()
	assert.True(t, change.Skipped)
	for ; change.Version != versions[writes-1]; change = next() {
		count++
	}
	assert.Less(t, count, writes/10)
}

func TestWatcherThatTheLogLeftBehindCatchesUp(t *testing.T) {
	db, dir := newStore(t)
	gone := put(t, db, "gone", "v")
	next := watch(t, open(t, dir, persist.Options{ReadOnly: true}), "", persist.Version{})
	added := put(t, db, "new/key", "v")
	require.NoError(t, db.Purge(t.Context(), "c", "gone"))

	byKey := map[string]persist.Change{}
	for len(byKey) < 2 {
		change := next()
		byKey[change.Key] = change
	}
	assert.Equal(t, added, byKey["new/key"].Version)
	assert.True(t, byKey[gone.Key].Deleted())
}

func TestWatchSeesChangesByHand(t *testing.T) {
	t.Parallel()
	db, dir := newStore(t)
	next := watch(t, db, "", persist.Version{})
	path := filepath.Join(dir, "c", "new", "k.20270102T143605_000000000Z.md")
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte("v"), 0o600))
	added := next().Version
	assert.Equal(t, persist.Version{Class: "c", Key: "new/k", Time: epoch, Ext: "md", Edited: added.Edited}, added)
	assert.NotZero(t, added.Edited)

	if runtime.GOOS == "linux" { // elsewhere nothing reports an edit in place
		require.NoError(t, os.WriteFile(path, []byte("edited"), 0o600))
		assert.Equal(t, "md", next().Ext)
		assert.Equal(t, "edited", text(t, db, "new/k"))
	}
	require.NoError(t, os.RemoveAll(filepath.Dir(path)))
	for change := next(); !change.Deleted(); change = next() {
		assert.Equal(t, "new/k", change.Key)
	}
}
