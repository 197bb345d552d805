package persist_test

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
)

// withoutChangeLog closes a store and removes its change log.
func withoutChangeLog(t *testing.T, db *persist.DB, dir string) {
	t.Helper()
	require.NoError(t, db.Checkpoint(t.Context()))
	require.NoError(t, db.Close())
	require.NoError(t, os.RemoveAll(filepath.Join(dir, ".fsjournal", "changes")))
}

func TestChangesNoticeARemovalThatTheLogCannotShow(t *testing.T) {
	for _, key := range []string{"once", "twice"} {
		db, _, dir := newClockedStore(t, persist.Retention{All: true})
		put(t, db, "twice", "1")
		newest := map[string]persist.Version{"once": put(t, db, "once", "1"), "twice": put(t, db, "twice", "2")}
		withoutChangeLog(t, db, dir)
		db = open(t, dir)
		start := present(t, db)
		put(t, db, "new", "1")
		require.NoError(t, db.Close())
		require.NoError(t, os.Remove(fileOf(dir, newest[key])))

		for _, opts := range []persist.Options{{ReadOnly: true}, {}} {
			db = open(t, dir, opts)
			expectChanges(t, db, expectChanges(t, db, start, "notice", "new"))
		}
	}
}

func TestChangesNoticeThatAChangeByHandWasUndone(t *testing.T) {
	db, dir := newStore(t)
	path, aside := fileOf(dir, put(t, db, "k", "1")), filepath.Join(t.TempDir(), "aside")
	cursor := present(t, db)
	require.NoError(t, db.Checkpoint(t.Context()))
	require.NoError(t, db.Close())
	expect := func(want ...string) {
		t.Helper()
		cursor = expectChanges(t, open(t, dir, persist.Options{ReadOnly: true}), cursor, want...)
	}

	require.NoError(t, os.Rename(path, aside))
	expect("k:deleted")
	expect("k:deleted")
	require.NoError(t, os.Rename(aside, path))
	expect("notice")
	expect()

	copied := filepath.Join(dir, "c", copiedName)
	editFile(t, copied)
	expect("copied:edited")
	require.NoError(t, os.Remove(copied))
	expect("notice")
	expect()
}

func TestChangesToKeysThatTheLogLackedGiveNoNotice(t *testing.T) {
	db, dir := newStore(t)
	write := func(prefix string, from, to int) {
		var b persist.Batch
		for i := from; i < to; i++ {
			b.Store("c", prefix+strconv.Itoa(i), "v")
		}
		_, err := db.Commit(t.Context(), &b)
		require.NoError(t, err)
	}
	write("old", 0, 300)
	withoutChangeLog(t, db, dir)
	db = open(t, dir)
	cursor := present(t, db)
	for _, writes := range [][]func(){
		{func() { write("new", 0, 250) }},
		{func() { write("old", 0, 250) }},
		{func() { write("old", 240, 270) }, func() { write("new", 240, 270) }, func() {
			_, err := db.Delete(t.Context(), "c", "old299")
			require.NoError(t, err)
		}},
	} {
		for _, write := range writes {
			write()
		}
		sweep(t, db)
		all := collect(t, db.Changes(t.Context(), cursor, persist.ChangeQuery{Class: "c"}))
		require.Len(t, all, len(writes)+1)
		for i := range writes {
			var rest []string
			rest, cursor = changesSince(t, db, all[i].Cursor)
			assert.Len(t, rest, len(writes)-i-1)
		}
	}
}

func TestWatchNoticesThatTheEditItResumesFromIsUnknown(t *testing.T) {
	db, _ := newStore(t)
	seen := put(t, db, "k", "1")
	seen.Edited = seen.Time.Add(time.Second) // as before a restore
	put(t, db, "k", "2")
	assert.Equal(t, "notice", describeChange(watch(t, db, "", seen)()))
}
