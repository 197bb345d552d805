package persist_test

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
)

func TestAFollowerLogsTheFilesOfANewOrMovedFolder(t *testing.T) {
	for name, c := range map[string]struct {
		change, undo func(from, to string) error
		seen, undone []string
	}{
		"copied": {
			func(from, to string) error { return os.CopyFS(to, os.DirFS(from)) },
			func(_, to string) error { return os.RemoveAll(to) },
			[]string{"q/a"}, []string{"q/a:deleted"},
		},
		"moved": {
			os.Rename,
			func(from, to string) error { return os.Rename(to, from) },
			[]string{"p/a:deleted", "q/a"}, []string{"p/a", "q/a:deleted"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			db, dir := newStore(t)
			put(t, db, "p/a", "1")
			from, to := filepath.Join(dir, "c", "p"), filepath.Join(dir, "c", "q")
			next := followChanges(t, db)
			require.NoError(t, c.change(from, to))
			for seen := ""; !strings.Contains(seen, c.seen[0]) || !strings.Contains(seen, "q/a"); {
				seen += strings.ReplaceAll(next(), ":edited", "") + " "
			}
			reader := open(t, dir, persist.Options{ReadOnly: true}) // which logs nothing itself
			cursor := present(t, reader)
			require.NoError(t, db.Close())

			require.NoError(t, c.undo(from, to))
			sets, _ := changesSince(t, open(t, dir), cursor)
			require.ElementsMatch(t, c.undone, strings.Fields(strings.Join(sets, " ")))
		})
	}
}

func TestAFollowerSeesEveryKeyOfAClassThatIsRestoredByHand(t *testing.T) {
	db, dir := newStore(t)
	class, older := filepath.Join(dir, "c"), filepath.Join(t.TempDir(), "c")
	for _, key := range []string{"a", "b", "d/c"} {
		put(t, db, key, "1")
	}
	require.NoError(t, os.CopyFS(older, os.DirFS(class)))
	put(t, db, "a", "2")
	put(t, db, "new", "1")
	next := followChanges(t, db)
	require.NoError(t, os.RemoveAll(class))
	awaitKeys := func(n int) {
		require.Eventually(t, func() bool { return len(found(t, db, persist.Query{Class: "c"})) == n }, 10*time.Second, 5*time.Millisecond)
	}
	awaitKeys(0) // the catalog sees both steps before the follower logs the first
	require.NoError(t, os.Rename(older, class))
	awaitKeys(3)

	want, live := map[string]bool{"a": true, "b": true, "d/c": true, "new": false}, map[string]bool{"b": true, "d/c": true}
	for !maps.Equal(want, live) {
		for change := range strings.FieldsSeq(next()) {
			key, how, _ := strings.Cut(change, ":")
			live[key] = how != "deleted"
		}
	}
}
