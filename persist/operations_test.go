package persist_test

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/persist"
)

func writeFiles(t *testing.T, dir string, content map[string]string) {
	t.Helper()
	for name, data := range content {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(data), 0o600))
	}
}

func TestImportAndExportRoundTrip(t *testing.T) {
	source, out := t.TempDir(), t.TempDir()
	content := map[string]string{
		"a.GO": "package a", "a.lock/x": "", ".hidden": "h", "bad.json": "{", "good.json": "{}", "big": strings.Repeat("x", 17<<20),
	}
	writeFiles(t, source, content)
	db := open(t, filepath.Join(source, "store")) // which must not import itself

	var done, total int64
	result, err := db.Import(t.Context(), "c", source, func(d, t int64) { done, total = d, t })
	require.NoError(t, err)
	assert.Equal(t, persist.Transfer{Written: 6}, result)
	assert.Equal(t, [2]int64{17<<20 + 13, 17<<20 + 13}, [2]int64{done, total})
	var exts []string
	for _, v := range collect(t, db.Search(t.Context(), persist.Query{})) {
		exts = append(exts, v.Ext)
	}
	assert.Equal(t, []string{"hidden", "go", "bin", "bin", "bin", "json"}, exts)

	content["a.GO"] = "package b"
	writeFiles(t, source, content)
	result, err = db.Import(t.Context(), "c", source, nil)
	require.NoError(t, err)
	assert.Equal(t, persist.Transfer{Written: 1, Unchanged: 5}, result)
	_, err = db.Export(t.Context(), persist.Query{Class: "c"}, out, nil)
	require.NoError(t, err)
	assert.True(t, assert.ObjectsAreEqual(content, files(t, out)))
}

func TestExportStaysInItsFolder(t *testing.T) {
	db, _ := newStore(t)
	parent, outside := t.TempDir(), t.TempDir()
	out := filepath.Join(parent, "out")
	for _, key := range []string{"../up", "/root", "a", "a/b", "link/x"} {
		put(t, db, key, key)
	}
	require.NoError(t, os.Mkdir(out, 0o700))
	crashtest.Symlink(t, outside, filepath.Join(out, "link"))
	result, err := db.Export(t.Context(), persist.Query{Class: "c"}, out, nil)
	require.NoError(t, err)
	assert.Len(t, result.Skipped, 1)
	require.NoError(t, os.Remove(filepath.Join(out, "link")))
	assert.Equal(t, map[string]string{"out/%2E%2E/up": "../up", "out/%/root": "/root", "out/a/.value": "a", "out/a/b": "a/b"}, files(t, parent))
	assert.Empty(t, files(t, outside))
}

func TestBackupKeepsHistoryAndAnUnfinishedOneNeverOpens(t *testing.T) {
	db, _, dir := newClockedStore(t, persist.Retention{Versions: 2})
	put(t, db, "a/k", "1")
	put(t, db, "a/k", "2")
	target := filepath.Join(t.TempDir(), "backup")

	ctx, cancel := context.WithCancel(t.Context())
	_, err := db.Backup(ctx, target, &persist.BackupOptions{Progress: func(int64, int64) {
		_, err := persist.Open(target, nil)
		assert.ErrorContains(t, err, "did not finish")
		cancel()
	}})
	require.ErrorIs(t, err, context.Canceled)
	_, err = db.Backup(t.Context(), filepath.Join(dir, "inside"), nil)
	require.ErrorContains(t, err, "lies in the store")

	// GC leaves what the backup has yet to copy.
	want := files(t, dir)
	_, err = db.Backup(t.Context(), target, &persist.BackupOptions{Progress: func(int64, int64) {
		put(t, db, "a/k", "later")
		put(t, db, "a/k", "later")
		sweep(t, db)
	}})
	require.NoError(t, err)
	assert.Equal(t, want, files(t, target))
	retention, err := open(t, target).Retention("c")
	require.NoError(t, err)
	assert.Equal(t, persist.Retention{Versions: 2}, retention)
}

func check(t *testing.T, dir string, repair bool) (damaged, odd []string) {
	t.Helper()
	findings, err := persist.Check(t.Context(), dir, &persist.CheckOptions{Repair: repair})
	require.NoError(t, err)
	for _, f := range findings {
		assert.NotEmpty(t, f.Advice)
		name, err := filepath.Rel(dir, f.Path)
		require.NoError(t, err)
		if f.Damage {
			damaged = append(damaged, filepath.ToSlash(name))
		} else {
			odd = append(odd, filepath.ToSlash(name))
		}
	}
	return damaged, odd
}

func TestCheckNamesEachKindOfDamage(t *testing.T) {
	db, _, dir := newClockedStore(t, persist.Retention{All: true})
	put(t, db, "cut", []int{1})
	put(t, db, "sound", []int{1})
	const at = ".20270102T150000_000000000Z."
	damage := map[string]string{
		"c/cut" + at + "msgpack": "\x92\x01", "c/gone" + at + "deleted": "a value", "c/sub/bad" + at + "json": "{",
		"c/went" + at + "moved": "", "c/zeros" + at + "msgpack": "\x00\x00",
	}
	oddities := map[string]string{
		"README": "", "c/a%3a" + at + "txt": "", "c/future.22000102T150000_000000000Z.txt": "", "c/tie" + at + "md": "", "c/x" + at + "txt~": "",
	}
	writeFiles(t, dir, damage)
	writeFiles(t, dir, oddities)
	writeFiles(t, dir, map[string]string{"c/tie" + at + "txt": ""})

	damaged, odd := check(t, dir, false)
	assert.Equal(t, slices.Sorted(maps.Keys(damage)), damaged)
	assert.Equal(t, slices.Sorted(maps.Keys(oddities)), odd)
	objects, err := db.FetchLatest(t.Context(), "c", "cut", "sound")
	require.NoError(t, err)
	require.ErrorIs(t, objects[0].Decode(new([]int)), persist.ErrDamaged)
	require.NoError(t, objects[1].Decode(new([]int)))

	check(t, dir, true)
	damaged, _ = check(t, dir, false)
	assert.Equal(t, []string{"c/gone" + at + "deleted", "c/went" + at + "moved"}, damaged)
	assert.Len(t, files(t, filepath.Join(dir, ".fsjournal", "aside")), 3)
	assert.Equal(t, "\x91\x01", text(t, open(t, dir), "cut"))
}

func TestCheckRepairsTheStoresOwnFiles(t *testing.T) {
	for name, damage := range map[string]func([]byte) []byte{
		"head":  func(data []byte) []byte { return data[:10] },
		"log.1": func(data []byte) []byte { return bytes.Replace(data, []byte("second"), []byte("SECOND"), 1) },
	} {
		t.Run(name, func(t *testing.T) {
			db, live := newStore(t)
			first := put(t, db, "a", "first")
			put(t, db, "b", "second")
			put(t, db, "c", "third")
			dir := filepath.Join(t.TempDir(), "crashed")
			require.NoError(t, os.CopyFS(dir, os.DirFS(live)))
			path := filepath.Join(dir, ".fsjournal", name)
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(path, damage(data), 0o600))
			if name == "log.1" { // the records before the damage still count
				require.NoError(t, os.Remove(filepath.Join(dir, "c", filepath.Base(db.Path(first)))))
			}

			_, err = persist.Open(dir, nil)
			require.ErrorIs(t, err, persist.ErrDamaged)
			damaged, _ := check(t, dir, true)
			assert.Equal(t, []string{".fsjournal/" + name}, damaged)
			assert.Equal(t, []string{"a", "b", "c"}, found(t, open(t, dir), persist.Query{}))
		})
	}
}

func TestDamagedSettingsFailOnlyTheirClassAndARepairKeepsEverything(t *testing.T) {
	db, dir := newStore(t)
	put(t, db, "k", "value")
	require.NoError(t, db.Close())
	require.NoError(t, os.WriteFile(filepath.Join(dir, "c", ".retention.json"), []byte(`{"al": true}`), 0o600))

	db = open(t, dir)
	_, err := db.Get(t.Context(), "c", "k")
	require.ErrorIs(t, err, persist.ErrDamaged)
	_, err = db.Store(t.Context(), "other", "k", "value")
	require.NoError(t, err)
	damaged, _ := check(t, dir, true)
	assert.Equal(t, []string{"c/.retention.json"}, damaged)
	retention, err := db.Retention("c")
	require.NoError(t, err)
	assert.True(t, retention.All)
}

func TestCheckNamesWhatItMayNotRead(t *testing.T) {
	if os.Geteuid() == 0 || runtime.GOOS == "windows" {
		t.Skip("modes do not keep this user out")
	}
	db, dir := newStore(t)
	file, folder := db.Path(put(t, db, "k", "v")), filepath.Dir(db.Path(put(t, db, "sub/k", "v")))
	require.NoError(t, errors.Join(os.Chmod(file, 0), os.Chmod(folder, 0)))
	damaged, _ := check(t, dir, false)
	require.NoError(t, errors.Join(os.Chmod(file, 0o600), os.Chmod(folder, 0o700)))
	assert.Equal(t, []string{"c/" + filepath.Base(file), "c/sub"}, damaged)
}
