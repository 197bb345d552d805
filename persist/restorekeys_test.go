package persist_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/syncnames"
	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/queue"
)

func TestKeysAreRestoredIntoALiveStoreFromEachKindOfBackup(t *testing.T) {
	for _, kind := range []string{"folder", "stream", "continuous"} {
		t.Run(kind, func(t *testing.T) {
			db, clock, dir := newClockedStore(t, persist.Retention{Versions: 4})
			ctx, large := t.Context(), strings.Repeat("large", 100<<10)
			put(t, db, "a", map[string]int{"n": 1})
			put(t, db, "a/b", large)
			put(t, db, "empty", "")
			put(t, db, "same", "value")
			put(t, db, "session", "value", persist.TTL(time.Hour))
			put(t, db, "expired", "value", persist.TTL(time.Minute))
			require.NoError(t, errorOf(db.Store(ctx, "other", "k", "old")))

			folder := t.TempDir()
			from := func() persist.BackupSource { return persist.BackupSource{Path: folder} }
			switch kind {
			case "folder":
				require.NoError(t, errorOf(db.Backup(ctx, folder, nil)))
			case "stream":
				var stream bytes.Buffer
				require.NoError(t, errorOf(db.BackupTo(ctx, &stream, nil)))
				from = func() persist.BackupSource { return persist.BackupSource{Stream: bytes.NewReader(stream.Bytes())} }
			default:
				require.NoError(t, catchUp(t, db, folder))
			}
			restore := func(key string, want persist.Restored) {
				t.Helper()
				done, err := db.RestoreKeys(ctx, from(), "c", key, nil)
				require.NoError(t, err)
				require.Equal(t, want, done)
			}

			clock.advance(10 * time.Minute)
			for _, key := range []string{"a", "a/b", "empty", "session", "new"} {
				put(t, db, key, "changed")
			}
			require.NoError(t, errorOf(db.Store(ctx, "other", "k", "new")))
			before := files(t, dir)
			for _, missing := range [][2]string{{"c", "new"}, {"c", "expired"}, {"c", "sam"}, {"typo", ""}} {
				require.ErrorIs(t, errorOf(db.RestoreKeys(ctx, from(), missing[0], missing[1], nil)), persist.ErrNotFound)
			}
			require.Equal(t, before, files(t, dir))

			restore("a", persist.Restored{Written: 1})
			var a map[string]int
			o, err := db.Get(ctx, "c", "a")
			require.NoError(t, err)
			require.NoError(t, o.Decode(&a))
			assert.Equal(t, map[string]int{"n": 1}, a)
			assert.Equal(t, "changed", text(t, db, "a/b"))

			restore("", persist.Restored{Written: 3, Unchanged: 2, Kept: 1})
			assert.Equal(t, "changed", text(t, db, "new"))
			done, err := db.RestoreKeys(ctx, from(), "c", "", &persist.RestoreOptions{Delete: true})
			require.NoError(t, err)
			assert.Equal(t, []int{1, 0}, []int{done.Deleted, done.Kept})
			assert.Equal(t, []string{"a", "a/b", "empty", "same", "session"}, found(t, db, persist.Query{Class: "c"}))
			assert.Equal(t, []string{large, ""}, []string{text(t, db, "a/b"), text(t, db, "empty")})
			o, err = db.Get(ctx, "c", "session")
			require.NoError(t, err)
			assert.WithinDuration(t, epoch.Add(time.Hour), o.Time.Add(o.TTL), time.Millisecond)
			o, err = db.Get(ctx, "other", "k")
			require.NoError(t, err)
			assert.Equal(t, "new", o.String())

			require.NoError(t, db.Close())
			require.NoError(t, os.RemoveAll(filepath.Join(dir, "c")))
			db = open(t, dir, persist.Options{Clock: clock.now})
			restore("", persist.Restored{Written: 5})
			kept, err := db.Retention("c")
			require.NoError(t, err)
			assert.Equal(t, 4, kept.Versions)
			left, err := os.ReadDir(filepath.Join(dir, ".fsjournal", "aside"))
			require.NoError(t, err)
			assert.Empty(t, left)
		})
	}
}

func TestNoKeyIsRestoredFromAnArchiveThatIsCutOff(t *testing.T) {
	db, dir := newStore(t)
	put(t, db, "k", "old")
	var stream bytes.Buffer
	require.NoError(t, errorOf(db.BackupTo(t.Context(), &stream, nil)))
	stream.Truncate(stream.Len() - 1)
	put(t, db, "k", "new")
	before := files(t, dir)
	require.ErrorIs(t, errorOf(db.RestoreKeys(t.Context(), persist.BackupSource{Stream: &stream}, "c", "", nil)), persist.ErrDamaged)
	assert.Equal(t, before, files(t, dir))
}

func TestTheKeysOfJournalsQueuesAndSyncAreNotRestoredOnTheirOwn(t *testing.T) {
	ctx := t.Context()
	classes := []string{"journal", "jobs", syncnames.StateClass, syncnames.ConflictClass}
	backUp := func(db *persist.DB) persist.BackupSource {
		for _, class := range classes {
			require.NoError(t, errorOf(db.Store(ctx, class, "k", db.Now().String())))
		}
		from := persist.BackupSource{Path: t.TempDir()}
		require.NoError(t, errorOf(db.Backup(ctx, from.Path, nil)))
		return from
	}
	layered, layeredDir := newStore(t)
	j, err := journalfs.Open(layered, nil)
	require.NoError(t, err)
	require.NoError(t, errorOf(j.Record(ctx, journalfs.Activity{Key: "a", Member: "user:1", Verb: "paid", Quantity: 1})))
	require.NoError(t, j.Close())
	require.NoError(t, errorOf(queue.Open(ctx, layered, "jobs", nil)))
	plain, plainDir := newStore(t)
	ofLayered, ofPlain := backUp(layered), backUp(plain)

	before := []any{files(t, layeredDir), files(t, plainDir)}
	for _, class := range classes {
		for _, key := range []string{"", "k"} {
			assert.ErrorContains(t, errorOf(layered.RestoreKeys(ctx, ofPlain, class, key, nil)), "only with the whole store", class)
			assert.ErrorContains(t, errorOf(plain.RestoreKeys(ctx, ofLayered, class, key, nil)), "only with the whole store", class)
		}
	}
	assert.Equal(t, before, []any{files(t, layeredDir), files(t, plainDir)})
}
