package persist_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
)

func TestRecentChangesCrossSegmentsBackwards(t *testing.T) {
	db, dir := newStore(t)
	var want []string
	for round := range 3 {
		var b persist.Batch
		for i := range 600 { // with these names, each round fills a segment
			key := fmt.Sprint(strings.Repeat(strings.Repeat("x", 220)+"/", 4), round, "-", i)
			b.Store("c", key, "")
			want = append(want, key)
		}
		_, err := db.Commit(t.Context(), &b)
		require.NoError(t, err)
		require.NoError(t, db.Checkpoint(t.Context()))
	}
	want = append(want, put(t, db, "x in the commit log", "").Key)
	put(t, db, "other", "")
	slices.Reverse(want)
	check := func(db *persist.DB) {
		var got []string
		for _, c := range collect(t, db.RecentChanges(t.Context(), "c", "x")) {
			got = append(got, c.Key)
		}
		assert.True(t, slices.Equal(want, got), "%d changes, want %d", len(got), len(want))
	}
	check(db)
	require.NoError(t, db.Close())
	check(open(t, dir, persist.Options{ReadOnly: true}))
	require.ErrorIs(t, firstError(db.RecentChanges(t.Context(), "", "")), persist.ErrClosed)
}

func TestRevertTreeWritesNothingIfAnEarlierValueIsDamaged(t *testing.T) {
	db, clock, _ := newClockedStore(t, persist.Retention{All: true})
	big := strings.Repeat("x", 1<<20)
	put(t, db, "d/a", big)
	then := put(t, db, "d/b", "1")
	clock.advance(time.Hour)
	put(t, db, "d/a", "2")
	put(t, db, "d/b", "2")
	require.NoError(t, db.Checkpoint(t.Context()))
	write := func(content string) {
		require.NoError(t, os.WriteFile(db.Path(then), []byte(content), 0o600))
		require.NoError(t, os.Chtimes(db.Path(then), then.Time, then.Time))
	}

	write("?")
	if _, err := db.GetAt(t.Context(), "c", "d/b", then.Time); err == nil {
		t.Skip("this file system keeps no checksums")
	}
	_, err := db.RevertTree(t.Context(), "c", "d", then.Time, nil)
	require.ErrorIs(t, err, persist.ErrDamaged)
	assert.Equal(t, "2", text(t, db, "d/a"))

	write("1")
	done, err := db.RevertTree(t.Context(), "c", "", then.Time, nil)
	require.NoError(t, err)
	assert.Equal(t, persist.Restored{Written: 2}, done)
	assert.Len(t, text(t, db, "d/a"), len(big))
}

func dropFile(t *testing.T, path, content string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)))
}

func TestAdoptLosesNothingWhenTwoFilesWantOneKey(t *testing.T) {
	db, dir := newStore(t)
	big := strings.Repeat("x", 17<<20)
	// The store spells the folder "50%" as "50%25".
	for name, content := range map[string]string{"50%/a.txt": "one", "50%25/a.txt": "two", "50%25/b.txt": "b", "9%/deep/c": "c", "film.mp4": big} {
		dropFile(t, filepath.Join(dir, "c", name), content)
	}
	done, err := db.Adopt(t.Context(), "c", nil)
	require.NoError(t, err)
	refused := slices.DeleteFunc(done, func(a persist.Adoption) bool { return a.Err == nil })
	require.Len(t, refused, 1)
	require.ErrorIs(t, refused[0].Err, persist.ErrConflict)
	left, err := os.ReadFile(refused[0].Path)
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{"one", "two"}, []string{string(left), text(t, db, "50%/a.txt")})
	assert.Equal(t, []string{"50%/a.txt", "50%/b.txt", "9%/deep/c", "film.mp4"}, found(t, db, persist.Query{Class: "c"}))
	assert.Len(t, text(t, db, "film.mp4"), len(big))
	assert.NoDirExists(t, filepath.Join(dir, "c", "9%"))
}

func TestAdoptKeepsAFileThatChangesMeanwhile(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "c", "log.txt")
	dropFile(t, path, "start")
	grow := func() time.Time { // every commit reads the clock
		if f, err := os.OpenFile(path, os.O_APPEND|os.O_WRONLY, 0); err == nil {
			_, _ = f.WriteString("+")
			_ = f.Close()
			_ = os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour))
		}
		return time.Now()
	}
	done, err := open(t, dir, persist.Options{NoGC: true, Clock: grow}).Adopt(t.Context(), "c", nil)
	require.NoError(t, err)
	require.Len(t, done, 1)
	require.ErrorContains(t, done[0].Err, "still being written")
	assert.FileExists(t, path)
}

func TestAdoptKeepsAFileWhoseWriterHasPaused(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells")
	}
	dir := t.TempDir()
	path := filepath.Join(dir, "c", "log.txt")
	dropFile(t, path, "start")
	writer, err := os.OpenFile(path, os.O_APPEND|os.O_WRONLY, 0)
	require.NoError(t, err)
	done, err := open(t, dir, persist.Options{}).Adopt(t.Context(), "c", nil)
	require.NoError(t, errors.Join(err, writer.Close()))
	require.Len(t, done, 1)
	require.ErrorContains(t, done[0].Err, "still being written")
	assert.FileExists(t, path)
}
