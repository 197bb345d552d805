package journalfs_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

func damageIn(t *testing.T, dir string) (problems []string) {
	t.Helper()
	findings, err := journalfs.Check(t.Context(), dir, nil)
	require.NoError(t, err)
	for _, f := range findings {
		if f.Damage {
			problems = append(problems, f.Problem)
		}
	}
	return problems
}

func TestCheckNamesEachDamagedFileOfEveryJournal(t *testing.T) {
	f := fresh(t).layered()
	f.catchUp(balances())
	for _, key := range []string{"manifest", "recent/000000000007", "projections/x"} {
		_, err := f.db.Store(t.Context(), "app", key, map[string]int{"format": 7}, persist.Ext("json"))
		require.NoError(t, err)
	}
	f.close()
	require.NoError(t, os.CopyFS(filepath.Join(f.dir, "audit"), os.DirFS(filepath.Join(f.dir, "journal"))))
	require.Empty(t, damageIn(t, f.dir))

	for _, path := range append(f.files("../audit/packs/*"), f.files("recent/*")[0]) {
		edit(t, path, `"quantity":3,`, `"quantity":x,`)
	}
	edit(t, f.files("projections/*.json")[0], `"position":100`, `"position":"far"`)
	assert.Len(t, damageIn(t, f.dir), 4)
}

func TestCheckSeesThatTheNewestEntriesAreLost(t *testing.T) {
	byHand := func(f *fixture) {
		f.close()
		require.NoError(t, os.RemoveAll(filepath.Join(f.dir, "journal", "recent")))
	}
	for sign, lose := range map[string]func(*fixture){
		"first written with an entry":     byHand,
		"manifest has seen position 80":   func(f *fixture) { byHand(f.layered()) },
		"balances has seen position 1001": func(f *fixture) { f.recordRange(0, 1000); f.record(byZoe(1)); f.catchUp(balances()); byHand(f) },
		"1001 are missing: their key was": func(f *fixture) {
			f.recordRange(0, 1000)
			f.record(byZoe(1))
			_, err := f.db.Delete(t.Context(), "journal", "recent/000000001001")
			require.NoError(t, err)
		},
	} {
		f := open(t, t.TempDir(), &persist.Options{NoGC: true}, atNoon())
		f.record(activity(0))
		lose(f)
		problems := damageIn(t, f.dir)
		require.Len(t, problems, 1, sign)
		assert.Contains(t, problems[0], sign)
	}
}

func TestExists(t *testing.T) {
	f := open(t, t.TempDir(), nil, &journalfs.Options{Class: "audit"})
	_, err := f.db.Store(t.Context(), "pages", "manifest", "text")
	require.NoError(t, err)
	for class, want := range map[string]bool{"audit": true, "audi": false, "pages": false} {
		exists, err := journalfs.Exists(t.Context(), f.db, class)
		require.NoError(t, err)
		assert.Equal(t, want, exists, class)
	}
}
