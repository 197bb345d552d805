package persist_test

import (
	"context"
	"iter"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/keys"
	"github.com/fsjournal/fsjournal/persist"
)

func describeChange(c persist.Change) string {
	switch {
	case c.Key == "":
		return "notice"
	case c.Expired:
		return c.Key + ":expired"
	case !c.Edited.IsZero():
		return c.Key + ":edited"
	case c.Deleted():
		return c.Key + ":" + c.Ext
	}
	return c.Key
}

func describeSet(set persist.ChangeSet) string {
	var names []string
	for _, c := range set.Changes {
		names = append(names, describeChange(c))
	}
	return strings.Join(names, " ")
}

// changesSince describes each set up to the present, and returns the last cursor by way of its text.
func changesSince(t *testing.T, db *persist.DB, after persist.Cursor) (sets []string, end persist.Cursor) {
	t.Helper()
	all := collect(t, db.Changes(t.Context(), after, persist.ChangeQuery{Class: "c"}))
	last := all[len(all)-1]
	require.True(t, last.CaughtUp)
	for _, set := range all[:len(all)-1] {
		sets = append(sets, describeSet(set))
	}
	require.NoError(t, end.UnmarshalText([]byte(last.Cursor.String())))
	return sets, end
}

func present(t *testing.T, db *persist.DB) persist.Cursor {
	t.Helper()
	_, cursor := changesSince(t, db, persist.Cursor{})
	return cursor
}

func expectChanges(t *testing.T, db *persist.DB, after persist.Cursor, want ...string) persist.Cursor {
	t.Helper()
	sets, end := changesSince(t, db, after)
	assert.Equal(t, want, sets)
	return end
}

// followChanges returns a function that waits for the next set with changes.
func followChanges(t *testing.T, db *persist.DB) func() string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	pull, stop := iter.Pull2(db.Changes(ctx, persist.Cursor{}, persist.ChangeQuery{Class: "c", Follow: true}))
	t.Cleanup(func() { cancel(); stop() })
	next := func(caughtUp bool) string {
		for {
			set, err, _ := pull()
			require.NoError(t, err)
			if set.CaughtUp == caughtUp {
				return describeSet(set)
			}
		}
	}
	next(true)
	return func() string { return next(false) }
}

func fileOf(dir string, v persist.Version) string {
	return filepath.Join(dir, v.Class, v.Key+"."+keys.FormatTime(v.Time)+"."+v.Ext)
}

func editFile(t *testing.T, path string) {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte("by hand"), 0o600))
	require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(time.Hour)))
}

const copiedName = "copied.20200102T030405_000000000Z.txt"

func TestChangesOutliveGCAndRestarts(t *testing.T) {
	db, dir := newStore(t)
	start := expectChanges(t, db, persist.Cursor{}, "")
	put(t, db, "a", "1")
	var b persist.Batch
	b.Store("c", "b", "1")
	b.Store("other", "x", "1")
	b.Delete("c", "a")
	_, err := db.Commit(t.Context(), &b)
	require.NoError(t, err)
	middle := expectChanges(t, db, start, "a", "b a:deleted")
	require.NoError(t, db.Checkpoint(t.Context()))
	_, err = db.Rename(t.Context(), "c", "b", "in/b")
	require.NoError(t, err)
	sweep(t, db)
	renamed, _ := changesSince(t, db, middle)
	require.Len(t, renamed, 1)
	assert.ElementsMatch(t, []string{"b:moved", "in/b"}, strings.Fields(renamed[0]))
	require.NoError(t, db.Close())

	for _, opts := range []persist.Options{{ReadOnly: true}, {}} {
		db := open(t, dir, opts)
		end := expectChanges(t, db, start, "a", "b a:deleted", renamed[0])
		assert.Equal(t, end, expectChanges(t, db, end))
		expectChanges(t, db, expectChanges(t, db, persist.Cursor{}, "in/b"))
		sets := collect(t, db.Changes(t.Context(), start, persist.ChangeQuery{Prefix: "x"}))
		require.Len(t, sets, 2)
		assert.Equal(t, "x", describeSet(sets[0]))
	}
}

func TestChangesFollowAnotherOpener(t *testing.T) {
	db, dir := newStore(t)
	next := followChanges(t, open(t, dir, persist.Options{ReadOnly: true}))
	for round := range 3 {
		for i := range 5 { // further than the commit log reaches back
			put(t, db, strconv.Itoa(i), round)
			require.NoError(t, db.Checkpoint(t.Context()))
		}
		put(t, db, "5", round)
		for i := range 6 {
			require.Equal(t, strconv.Itoa(i), next())
		}
	}
}

func TestRestoreIsRecognised(t *testing.T) {
	db, now, dir := newClockedStore(t, persist.Retention{})
	put(t, db, "old", "1")
	kept := present(t, db)
	require.NoError(t, db.Close())
	snapshot, restored := t.TempDir(), filepath.Join(t.TempDir(), "restored")
	require.NoError(t, os.CopyFS(snapshot, os.DirFS(dir)))

	opts := persist.Options{NoGC: true, Clock: now.now}
	db = open(t, dir, opts)
	lostVersion := put(t, db, "k", "1")
	lost := present(t, db)
	expectDiverged := func(db *persist.DB) {
		t.Helper()
		assert.ErrorIs(t, firstError(db.Changes(t.Context(), lost, persist.ChangeQuery{})), persist.ErrCursorDiverged)
	}
	require.NoError(t, os.CopyFS(restored, os.DirFS(snapshot)))
	db = open(t, restored, opts)
	expectDiverged(db)
	next := watch(t, db, "", lostVersion)
	notice := next()
	assert.Equal(t, "notice", describeChange(notice))
	assert.Equal(t, "old", next().Key)
	next = watch(t, db, "", notice.Version)
	assert.Equal(t, notice, next())
	assert.Equal(t, "old", next().Key)
	require.NoError(t, firstError(db.Changes(t.Context(), kept, persist.ChangeQuery{})))

	// The same key gets the same time, at the same position.
	db = open(t, snapshot, opts)
	require.Equal(t, lostVersion, put(t, db, "k", "2"))
	expectDiverged(db)
	require.NoError(t, db.Checkpoint(t.Context()))
	expectDiverged(db)
	another, _ := newStore(t)
	expectDiverged(another)
}

func TestCursorIsTooOldWithoutTheChangeLog(t *testing.T) {
	db, dir := newStore(t)
	start := present(t, db)
	put(t, db, "a", "1")
	require.NoError(t, db.Checkpoint(t.Context()))
	require.NoError(t, os.RemoveAll(filepath.Join(dir, ".fsjournal", "changes")))
	fresh := present(t, db)
	for range 2 {
		assert.ErrorIs(t, firstError(db.Changes(t.Context(), start, persist.ChangeQuery{})), persist.ErrCursorTooOld)
		put(t, db, "b", "1")
		require.NoError(t, db.Checkpoint(t.Context()))
	}
	expectChanges(t, db, fresh, "b", "b")
}

func TestPurgeLeavesANoticeAndNoName(t *testing.T) {
	db, dir := newStore(t)
	start := present(t, db)
	put(t, db, "a-secret-name", "1")
	middle := present(t, db)
	put(t, db, "a-secret-name", "2")
	require.NoError(t, db.Purge(t.Context(), "c", "a-secret-name"))
	put(t, db, "later", "1")
	expectChanges(t, db, start, "notice", "later")
	expectChanges(t, db, middle, "notice", "later")
	for path, content := range files(t, filepath.Join(dir, ".fsjournal")) {
		assert.False(t, strings.Contains(content, "a-secret-name"), path)
	}
}

func TestChangesByHandWhileAway(t *testing.T) {
	db, dir := newStore(t)
	edited, removed, seen := put(t, db, "edited", "1"), put(t, db, "removed", "1"), put(t, db, "seen", "1")
	start := present(t, db)
	require.NoError(t, db.Close())
	editFile(t, fileOf(dir, edited))
	editFile(t, filepath.Join(dir, "c", copiedName))
	require.NoError(t, os.Remove(fileOf(dir, removed)))

	want := []string{"copied:edited", "edited:edited", "removed:deleted"}
	for _, opts := range []persist.Options{{ReadOnly: true}, {NoGC: true}} {
		db = open(t, dir, opts)
		next := watch(t, db, "", seen)
		assert.ElementsMatch(t, want, []string{describeChange(next()), describeChange(next()), describeChange(next())})
		expectChanges(t, db, start, strings.Join(want, " "))
	}
	expectChanges(t, db, present(t, db)) // the writer has logged them
}

func TestWriterLogsTheChangesByHandThatItSees(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("nothing else reports an edit in place")
	}
	t.Parallel()
	db, dir := newStore(t)
	v := put(t, db, "k", "1")
	start := present(t, db)
	next := followChanges(t, db)
	editFile(t, fileOf(dir, v))
	assert.Equal(t, "k:edited", next())
	require.NoError(t, os.Remove(fileOf(dir, v)))
	for next() != "k:deleted" {
		continue // the edit took two steps
	}
	sets, _ := changesSince(t, open(t, dir, persist.Options{ReadOnly: true}), start)
	assert.Equal(t, []string{"k:edited", "k:deleted"}, slices.Compact(sets))
}

func TestExpiryIsOneChange(t *testing.T) {
	t.Parallel()
	for _, r := range []persist.Retention{{Expire: time.Minute}, {All: true}} {
		db, now, _ := newClockedStore(t, r)
		var opts []persist.WriteOption
		if r.All {
			opts = append(opts, persist.TTL(time.Minute))
		}
		v := put(t, db, "k", "1", opts...)
		start, next := present(t, db), watch(t, db, "", persist.Version{})
		now.advance(time.Hour)
		assert.Equal(t, "k:expired", describeChange(next()), "before GC")
		expectChanges(t, db, start, "k:expired")
		sweep(t, db)
		put(t, db, "later", "1")
		assert.Equal(t, "later", next().Key)
		expectChanges(t, db, start, "k:expired", "later")
		assert.Equal(t, "k:expired", describeChange(watch(t, db, "", v)()))
	}
}

func TestWatchResumesFromAKeyFromTheFuture(t *testing.T) {
	db, dir := newStore(t)
	put(t, db, "first", "1")
	editFile(t, filepath.Join(dir, "c", "ahead.21000102T030405_000000000Z.txt"))
	require.NoError(t, db.Close())
	db = open(t, dir)
	present(t, db)
	ahead := put(t, db, "ahead", "2")
	require.Equal(t, 2100, ahead.Time.Year())
	for i := range 100 {
		put(t, db, strconv.Itoa(i), "v")
	}
	for _, after := range []persist.Version{ahead, {Time: ahead.Time}} {
		next := watch(t, db, "", after)
		require.Equal(t, "notice", describeChange(next()), "a store that was rolled back would repeat this version")
		for i := range 100 {
			require.Equal(t, strconv.Itoa(i), next().Key)
		}
	}
}

func TestWatchResumesInTheMiddleOfABatch(t *testing.T) {
	db, _ := newStore(t)
	var b persist.Batch
	for _, key := range []string{"z", "y", "x"} {
		b.Store("c", key, "v")
	}
	versions, err := db.Commit(t.Context(), &b)
	require.NoError(t, err)
	assert.Equal(t, "x", watch(t, db, "", versions[1])().Key)
	next := watch(t, db, "", persist.Version{Time: versions[1].Time})
	assert.Equal(t, []string{"y", "x"}, []string{next().Key, next().Key})
}

func TestDeleteInAnotherClassGivesNoNotice(t *testing.T) {
	db, _ := newStore(t)
	seen := put(t, db, "seen", "v")
	_, err := db.Store(t.Context(), "other", "k", "v")
	require.NoError(t, err)
	_, err = db.Delete(t.Context(), "other", "k")
	require.NoError(t, err)
	sweep(t, db)
	next := watch(t, db, "", seen)
	assert.Equal(t, persist.Change{Version: put(t, db, "new", "v")}, next())
}

func FuzzCursorText(f *testing.F) {
	db, _ := newStore(f)
	text := collect(f, db.Changes(f.Context(), persist.Cursor{}, persist.ChangeQuery{}))[0].Cursor.String()
	for _, seed := range []string{"", text, text[:20], text[1:] + "A", text + "A", "cursor"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var c persist.Cursor
		if c.UnmarshalText([]byte(text)) == nil {
			require.Equal(t, text, c.String())
		}
	})
}
