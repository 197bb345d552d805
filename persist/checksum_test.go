package persist_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
)

// flipBit changes a file's first byte, and keeps its modification time.
func flipBit(t *testing.T, path string) {
	t.Helper()
	info, err := os.Stat(path)
	require.NoError(t, err)
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	data[0] ^= 1
	require.NoError(t, os.WriteFile(path, data, 0o600))
	require.NoError(t, os.Chtimes(path, time.Time{}, info.ModTime()))
}

func requireDamageIn(t *testing.T, path string, err error) {
	t.Helper()
	damage, ok := errors.AsType[*persist.DamageError](err)
	require.True(t, ok, "%v", err)
	require.Equal(t, path, damage.Path)
}

func errorOf[T any](_ T, err error) error { return err }

func damageFound(t *testing.T, dir string, opts persist.CheckOptions) (damage []persist.Finding) {
	t.Helper()
	findings, err := persist.Check(t.Context(), dir, &opts)
	require.NoError(t, err)
	for _, f := range findings {
		if f.Damage {
			damage = append(damage, f)
		}
	}
	return damage
}

// backedUp is a closed store whose key "k" has two versions, and a backup of it.
type backedUp struct {
	dir, backup  string
	file, copied string // the newer version in each
}

func newBackedUp(t *testing.T, value string) backedUp {
	t.Helper()
	b := backedUp{dir: t.TempDir(), backup: filepath.Join(t.TempDir(), "backup")}
	db := open(t, b.dir, persist.Options{Retention: map[string]persist.Retention{"c": {All: true}}})
	put(t, db, "k", "older")
	b.file = db.Path(put(t, db, "k", value))
	b.copied = filepath.Join(b.backup, "c", filepath.Base(b.file))
	require.NoError(t, errors.Join(errorOf(db.Backup(t.Context(), b.backup, nil)), db.Close()))
	damageFound(t, b.dir, persist.CheckOptions{Unverified: func(string) { t.Skip("this file system has no extended attributes") }})
	return b
}

func TestEveryReadOfARottenFileIsDamage(t *testing.T) {
	for _, size := range []int{5, 1 << 20} {
		b, ctx := newBackedUp(t, strings.Repeat("v", size)), t.Context()
		flipBit(t, b.file)
		db := open(t, b.dir)
		stream, err := db.Open(ctx, "c", "k")
		require.NoError(t, err)
		exported := t.TempDir()
		for _, err := range []error{
			errorOf(db.Get(ctx, "c", "k")),
			errorOf(db.Fetch(ctx, "c", "k")),
			errorOf(db.FetchPrefix(ctx, "c", "")),
			errorOf(db.GetAt(ctx, "c", "k", time.Now())),
			errorOf(db.Update(ctx, "c", "k", func(persist.Object) (any, error) { return "new", nil })),
			errorOf(db.Rename(ctx, "c", "k", "other")),
			errorOf(db.Revert(ctx, "c", "k", time.Now())),
			errorOf(io.Copy(io.Discard, stream)),
			errorOf(db.Export(ctx, persist.Query{Class: "c"}, exported, nil)),
			errorOf(db.Backup(ctx, t.TempDir(), nil)),
			errorOf(db.Backup(ctx, t.TempDir(), &persist.BackupOptions{Link: b.backup})),
		} {
			requireDamageIn(t, b.file, err)
		}
		assert.Empty(t, files(t, exported))
	}
}

func TestARottenKeyCanBeWritten(t *testing.T) {
	tree := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(tree, "k"), []byte("value"), 0o600))
	for want, write := range map[string]func(*persist.DB) error{
		"new":   func(db *persist.DB) error { return errorOf(db.Store(t.Context(), "c", "k", "new")) },
		"value": func(db *persist.DB) error { return errorOf(db.Import(t.Context(), "c", tree, nil)) },
		"":      func(db *persist.DB) error { return errorOf(db.Delete(t.Context(), "c", "k")) },
	} {
		b := newBackedUp(t, "value")
		flipBit(t, b.file)
		db := open(t, b.dir)
		require.NoError(t, write(db))
		found, err := db.Fetch(t.Context(), "c", "k")
		require.NoError(t, err)
		assert.Equal(t, want, string(found[0].Data))
	}
}

func TestARottenFileThatTheLogStillHasIsServedFromIt(t *testing.T) {
	dir := newBackedUp(t, "value").dir
	db := open(t, dir, persist.Options{NoGC: true, CacheSize: -1})
	flipBit(t, db.Path(put(t, db, "k", "recent")))
	assert.Equal(t, "recent", text(t, db, "k"))
}

func TestEditedAndCopiedFilesAreAcceptedAndCounted(t *testing.T) {
	b, copied := newBackedUp(t, "value"), t.TempDir()
	require.NoError(t, os.WriteFile(b.file, []byte("edits"), 0o600))
	require.NoError(t, os.CopyFS(copied, os.DirFS(b.dir)))
	for dir, want := range map[string]int{b.dir: 1, copied: 2} {
		unverified := 0
		assert.Empty(t, damageFound(t, dir, persist.CheckOptions{Unverified: func(string) { unverified++ }}))
		assert.Equal(t, want, unverified)
		assert.Equal(t, "edits", text(t, open(t, dir), "k"))
	}
}

func TestARepairRestoresOnlyTheSameContent(t *testing.T) {
	b := newBackedUp(t, "value")
	flipBit(t, b.file)
	repair := persist.CheckOptions{Repair: true, From: b.backup}

	flipBit(t, b.copied)
	assert.Contains(t, damageFound(t, b.dir, repair)[0].Advice, "damaged too")
	require.NoError(t, os.Remove(filepath.Join(b.backup, ".fsjournal", "files")))
	require.NoError(t, os.WriteFile(b.copied, []byte("other"), 0o600))
	assert.Contains(t, damageFound(t, b.dir, repair)[0].Advice, "other content")

	require.NoError(t, os.WriteFile(b.copied, []byte("value"), 0o600))
	finding := damageFound(t, b.dir, repair)[0]
	assert.Equal(t, "restored from "+b.copied, finding.Outcome)
	kept, err := os.ReadFile(finding.MovedTo)
	require.NoError(t, err)
	assert.Equal(t, "walue", string(kept))
	assert.Empty(t, damageFound(t, b.dir, persist.CheckOptions{Unverified: func(path string) { t.Error(path) }}))
	assert.Equal(t, "value", text(t, open(t, b.dir), "k"))
}

func TestARepairWithoutABackupSaysWhatTheKeyHolds(t *testing.T) {
	b := newBackedUp(t, "value")
	flipBit(t, b.file)
	older, err := filepath.Glob(filepath.Join(b.dir, "c", "k.*.txt"))
	require.NoError(t, err)
	assert.Equal(t, "the key falls back to "+filepath.Base(older[0]), damageFound(t, b.dir, persist.CheckOptions{Repair: true})[0].Outcome)
	flipBit(t, older[0])
	assert.Equal(t, "the key is left without a value", damageFound(t, b.dir, persist.CheckOptions{Repair: true})[0].Outcome)
}

func TestADamagedBackupDoesNotRestore(t *testing.T) {
	for name, spoil := range map[string]func(path string) error{
		"lost":  os.Remove,
		"half":  func(path string) error { return os.Truncate(path, 2) },
		"other": func(path string) error { return os.WriteFile(path, []byte("walue"), 0o600) },
	} {
		t.Run(name, func(t *testing.T) {
			b, target := newBackedUp(t, "value"), t.TempDir()
			require.NoError(t, spoil(b.copied))
			requireDamageIn(t, b.copied, errorOf(persist.Restore(t.Context(), b.backup, target, nil)))
			assert.Empty(t, files(t, target))
			damage := damageFound(t, b.backup, persist.CheckOptions{Repair: true})
			require.Len(t, damage, 1)
			assert.Equal(t, b.copied, damage[0].Path)
		})
	}
}

func TestABackupListsItsSettings(t *testing.T) {
	b := newBackedUp(t, "value")
	settings := filepath.Join(b.backup, "c", ".retention.json")
	require.NoError(t, os.Remove(settings))
	requireDamageIn(t, settings, errorOf(persist.Restore(t.Context(), b.backup, t.TempDir(), nil)))
}

func TestABackupThatWasWrittenToIsAStore(t *testing.T) {
	b, restored := newBackedUp(t, "value"), t.TempDir()
	db := open(t, b.backup)
	require.NoError(t, errors.Join(db.Purge(t.Context(), "c", "k"), db.Close()))
	assert.NoFileExists(t, filepath.Join(b.backup, ".fsjournal", "files"))
	assert.Empty(t, damageFound(t, b.backup, persist.CheckOptions{}))
	require.NoError(t, errorOf(persist.Restore(t.Context(), b.backup, restored, nil)))
}

func TestARestoredStoreHasChecksums(t *testing.T) {
	b, restored := newBackedUp(t, "value"), t.TempDir()
	require.NoError(t, errorOf(persist.Restore(t.Context(), b.backup, restored, nil)))
	path := filepath.Join(restored, "c", filepath.Base(b.file))
	flipBit(t, path)
	requireDamageIn(t, path, errorOf(open(t, restored).Get(t.Context(), "c", "k")))
}

func TestABackupSharesNoRottenFile(t *testing.T) {
	b, next := newBackedUp(t, "value"), t.TempDir()
	flipBit(t, b.copied)
	copied, err := open(t, b.dir).Backup(t.Context(), next, &persist.BackupOptions{Link: b.backup})
	require.NoError(t, err)
	assert.Equal(t, 1, copied.Linked)
	assert.Empty(t, damageFound(t, next, persist.CheckOptions{}))
}
