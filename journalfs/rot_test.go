package journalfs_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

// rot flips a bit in the last byte of some text in a file, and keeps the modification time.
func rot(t *testing.T, path, text string) {
	t.Helper()
	info, err := os.Stat(path)
	require.NoError(t, err)
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Contains(t, string(data), text)
	data[bytes.Index(data, []byte(text))+len(text)-1] ^= 1
	require.NoError(t, os.WriteFile(path, data, 0o600))
	require.NoError(t, os.Chtimes(path, time.Time{}, info.ModTime()))
}

// copyWithTimes copies files into a folder as rsync -a does, which leaves out their attributes.
func copyWithTimes(t *testing.T, paths []string, folder string) {
	t.Helper()
	for _, path := range paths {
		info, err := os.Stat(path)
		require.NoError(t, err)
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		temp := filepath.Join(folder, "copy")
		require.NoError(t, os.WriteFile(temp, data, 0o600))
		require.NoError(t, os.Chtimes(temp, time.Time{}, info.ModTime()))
		require.NoError(t, os.Rename(temp, filepath.Join(folder, filepath.Base(path))))
	}
}

func damagedPaths(t *testing.T, dir string, opts *persist.CheckOptions) (paths []string) {
	t.Helper()
	findings, err := journalfs.Check(t.Context(), dir, opts)
	require.NoError(t, err)
	for _, f := range findings {
		if f.Damage && f.MovedTo == "" {
			paths = append(paths, f.Path)
		}
	}
	return paths
}

func skipWithoutChecksums(t *testing.T, dir string) {
	damagedPaths(t, dir, &persist.CheckOptions{Unverified: func(string) { t.Skip("this file system has no extended attributes") }})
}

func TestAFlippedBitInAnEntryIsDamage(t *testing.T) {
	for name, c := range map[string]struct {
		entries      int
		files        string
		noAttributes bool
	}{
		"recent file":            {10, "recent/*.jsonl", false},
		"large pack":             {5000, "packs/*.jsonl", false},
		"pack without attribute": {5000, "packs/*.jsonl", true},
	} {
		t.Run(name, func(t *testing.T) {
			f, backup := fresh(t), filepath.Join(t.TempDir(), "backup")
			f.recordRange(0, c.entries)
			_, err := f.db.Backup(t.Context(), backup, nil)
			require.NoError(t, err)
			f.close()
			skipWithoutChecksums(t, f.dir)
			path := f.files(c.files)[0]
			if c.noAttributes {
				copyWithTimes(t, []string{path}, filepath.Dir(path))
			}
			rot(t, path, `"k6`)

			f = f.reopen()
			_, err = f.Record(t.Context(), activity(6))
			require.ErrorIs(t, err, persist.ErrDamaged, "a retry must not count twice")
			require.ErrorContains(t, err, path)
			_, err = f.TotalsBy(t.Context(), journalfs.Filter{}, journalfs.ByMember)
			require.ErrorIs(t, err, persist.ErrDamaged)
			require.Equal(t, []string{path}, damagedPaths(t, f.dir, nil))

			require.Empty(t, damagedPaths(t, f.dir, &persist.CheckOptions{Repair: true, From: backup}))
			f = f.reopen()
			f.record(activity(6))
			assert.Len(t, f.all(), c.entries)
		})
	}
}

func TestAFlippedBitInAnIndexChangesNoAnswer(t *testing.T) {
	f := fresh(t).layered()
	want := f.all()
	f.close()
	for _, path := range f.files("index/*.idx") {
		rot(t, path, "order.paid")
	}
	f = f.reopen()
	assert.Equal(t, want, f.all())
	f.close()
	assert.Empty(t, damagedPaths(t, f.dir, &persist.CheckOptions{Repair: true}))
}

// mergedCopies returns a closed journal into which the files of a copy have been merged, after each gained
// an entry, and the file that holds the entry that was recorded first.
func mergedCopies(t *testing.T) (f *fixture, hidden string) {
	f, copyDir := fresh(t), filepath.Join(t.TempDir(), "copy")
	f.record(activity(0))
	_, err := f.db.Backup(t.Context(), copyDir, nil)
	require.NoError(t, err)
	other := open(t, copyDir, nil, atNoon())
	other.record(activity(1))
	other.close()
	f.record(activity(2))
	f.close()
	theirs := other.files("recent/*.jsonl")
	folder := filepath.Join(f.dir, "journal", "recent")
	copyWithTimes(t, theirs, folder)
	return f, filepath.Join(folder, filepath.Base(theirs[len(theirs)-1]))
}

func TestMergedCopiesAreDamageUntilTheHiddenEntriesAreImported(t *testing.T) {
	f, hidden := mergedCopies(t)
	require.Equal(t, []string{hidden}, damagedPaths(t, f.dir, &persist.CheckOptions{Repair: true}))
	f = open(t, f.dir, &persist.Options{NoGC: true}, atNoon())
	_, err := f.Record(t.Context(), activity(3))
	require.ErrorIs(t, err, persist.ErrDamaged)
	require.ErrorContains(t, err, hidden)

	lines, err := os.ReadFile(hidden)
	require.NoError(t, err)
	require.NoError(t, os.Remove(hidden))
	_, refusals := f.importText(string(lines), journalfs.ImportOptions{})
	assert.Empty(t, refusals)
	assert.Len(t, f.all(), 3)
}

func TestGCKeepsBothFilesOfMergedCopies(t *testing.T) {
	f, hidden := mergedCopies(t)
	f = f.reopen()
	_, err := f.db.GC(t.Context())
	require.NoError(t, err)
	f.close()
	assert.Equal(t, []string{hidden}, damagedPaths(t, f.dir, nil))
}
