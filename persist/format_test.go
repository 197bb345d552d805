package persist_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

// The stores in testdata/format1 are frozen: never write them again. They hold
// the same data. "cut" was copied while open, and then had the files of its last
// writes removed or torn, as a power cut would.
func TestFormat1Opens(t *testing.T) {
	for _, name := range []string{"clean", "cut"} {
		for mode, readOnly := range map[string]bool{"writable": false, "read-only": true} {
			t.Run(name+"/"+mode, func(t *testing.T) {
				dir := copyFrozen(t, "format1", name)
				db := open(t, dir, persist.Options{ReadOnly: readOnly, NoGC: true})
				checkFrozenKeys(t, db)
				checkFrozenJournal(t, db)
				damaged, _ := check(t, dir, false)
				assert.Empty(t, damaged)
			})
		}
	}
}

func copyFrozen(t *testing.T, format, name string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join("..", "testdata", format, name))))
	return dir
}

func checkFrozenKeys(t *testing.T, db *persist.DB) {
	t.Helper()
	assert.Equal(t, tree{
		"FrontPage": "Hello, world",
		"Help":      tree{"Editing": []byte("# Editing"), "": tree{"nul": "odd"}},
		"a:b?":      []byte{0, 1, 2},
		"Москва":    "any script",
		"Final":     "renamed",
		"large":     strings.Repeat("0123456789abcdef", 8200),
		"order":     tree{"total": int64(42), "at": time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC)},
		"config":    tree{"port": int64(80)},
		"tab_bed~b429f1dafabf19042eda8e7261028f05": "mended",
	}, getTree(t, db, ""))
	assert.Equal(t, "mended", text(t, db, "tab\tbed"))

	_, err := db.Get(t.Context(), "c", "Draft")
	assert.Equal(t, &persist.NotFoundError{Class: "c", Key: "Draft", MovedTo: "Final"}, err)
	first, err := db.GetAt(t.Context(), "c", "FrontPage", epoch.Add(time.Minute))
	require.NoError(t, err)
	assert.Equal(t, "Hello", string(first.Data))
	assert.True(t, collect(t, db.History(t.Context(), "c", "Old"))[0].Deleted())
	retention, err := db.Retention("c")
	require.NoError(t, err)
	assert.Equal(t, persist.Retention{Versions: 3, For: time.Hour}, retention)
}

func checkFrozenJournal(t *testing.T, db *persist.DB) {
	t.Helper()
	j, err := journalfs.Open(db, nil)
	require.NoError(t, err)
	defer func() { require.NoError(t, j.Close()) }()
	var got []string
	for _, e := range collect(t, j.Read(t.Context(), journalfs.Filter{Member: "member:1"})) {
		got = append(got, fmt.Sprint(e.Position, " ", e.Key, " ", e.Delta()))
	}
	assert.Equal(t, []string{"1 k1 10", "3 k3 30", "4 k1 -10", "5 k5 50"}, got)
	_, err = j.Find(t.Context(), "k2")
	require.Error(t, err)
}
