package reliability

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/persist"
)

// backUpAround stops a backup at a call while something else happens, and returns a process on what it restores.
func (a *app) backUpAround(match func(simfs.Call) bool, meanwhile func()) *app {
	a.t.Helper()
	reader := launch(a.t, a.disk, persist.Options{ReadOnly: true})
	var stream bytes.Buffer
	finish := reader.stopIn(func() error {
		_, err := reader.BackupTo(background, &stream, nil)
		return err
	}, match)
	meanwhile()
	a.ok(finish())
	restored := attach(a.t, simfs.New(ext4))
	_, err := persist.RestoreFrom(background, persist.BackupSource{Stream: &stream}, restored.dir, nil)
	a.ok(err)
	restored.DB = openAt(a.t, restored.dir, persist.Options{})
	return restored
}

func TestABackupHasTheWholeOfABatchThatLandsBetweenItsFolders(t *testing.T) {
	for _, checkpoints := range []int{0, 3} { // which reuse the batch's record before the backup has read it
		a := launch(t, simfs.New(ext4), persist.Options{NoGC: true})
		a.ok(a.putBoth("old"))
		restored := a.backUpAround(on(simfs.List, "/a/d"), func() {
			a.ok(a.putBoth("new"))
			for range checkpoints {
				a.put("other", "value")
				a.gc()
			}
		})
		require.Equal(t, []string{"new", "new"}, restored.get("x", "d/y"))
	}
}

func TestABackupLeavesOutABatchThatHasOnlySomeOfItsFiles(t *testing.T) {
	a := launch(t, simfs.New(ext4), persist.Options{NoGC: true})
	a.ok(a.putBoth("old"))
	var finish func() error
	restored := a.backUpAround(on(simfs.List, "/a"), func() {
		finish = a.stopIn(func() error { return a.putBoth("new") }, func(c simfs.Call) bool { return c.Op == simfs.Link && strings.Contains(c.Path, "/d/y") })
	})
	a.ok(finish())
	require.Equal(t, []string{"old", "old"}, restored.get("x", "d/y"))
}

func TestABackupGoesOnIfAKeyIsPurgedWhileItsFolderIsListed(t *testing.T) {
	a := launch(t, simfs.New(ext4), persist.Options{NoGC: true})
	a.put("k", "deleted")
	a.del("k")
	restored := a.backUpAround(on(simfs.ListMore, "/a"), func() { a.ok(a.Purge(background, "a", "k")) })
	require.Empty(t, restored.keys())
}

func TestAnExportNeverBringsBackADeletedValue(t *testing.T) {
	a := launch(t, simfs.New(ext4), persist.Options{NoGC: true})
	a.put("k", "deleted")
	a.del("k")
	reader, folder := a.another(), t.TempDir()
	finish := reader.stopIn(func() error {
		_, err := reader.Export(background, persist.Query{Class: "a"}, folder, nil)
		return err
	}, on(simfs.ListMore, "/a"))
	a.gc()
	a.ok(finish())
	files, err := os.ReadDir(folder)
	a.ok(err)
	require.Empty(t, files)
}
