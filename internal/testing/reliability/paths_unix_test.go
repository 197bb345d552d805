//go:build unix

package reliability

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

// pathOfLength returns the path of a new folder's child.
func pathOfLength(t *testing.T, length int) string {
	path := t.TempDir()
	for len(path) < length-200 {
		path = filepath.Join(path, strings.Repeat("d", 100))
	}
	require.NoError(t, os.MkdirAll(path, 0o700))
	return filepath.Join(path, strings.Repeat("s", length-len(path)-1))
}

func pathMax() int {
	if runtime.GOOS == "linux" {
		return 4096
	}
	return 1024
}

func TestAKeyWhosePathIsTooLongIsRefusedBeforeItIsLogged(t *testing.T) {
	a := onHost(t, pathOfLength(t, pathMax()-200), persist.Options{})
	a.put("short", "value")
	for length := 150; length < 200; length++ {
		key := strings.Repeat("k", length)
		_, err := a.Store(background, "a", key, "value", persist.Ext("c"))
		if err == nil {
			a.del(key) // whatever can be stored can be deleted
			continue
		}
		require.ErrorIs(t, err, persist.ErrInvalidKey)
		_, err = a.Rename(background, "a", "short", key)
		require.ErrorIs(t, err, persist.ErrInvalidKey)
	}
	a.ok(a.Close())
	require.Equal(t, []string{"short"}, onHost(t, a.dir, persist.Options{}).keys())
}

func TestRepairGetsPastARecordThatCannotBeApplied(t *testing.T) {
	for name, obstruct := range map[string]func(t *testing.T, dir string) string{
		"a path that is too long": func(t *testing.T, dir string) string {
			deeper := pathOfLength(t, pathMax()-200)
			require.NoError(t, os.Rename(dir, deeper))
			return deeper
		},
		"a file in a folder's place": func(t *testing.T, dir string) string {
			require.NoError(t, os.WriteFile(filepath.Join(dir, "a", "d"), nil, 0o600))
			return dir
		},
	} {
		t.Run(name, func(t *testing.T) {
			a := onHost(t, t.TempDir(), persist.Options{})
			a.put("before", "1")
			a.put("d/"+strings.Repeat("k", 200), "cannot be applied")
			a.put("after", "2")
			crashed := filepath.Join(t.TempDir(), "crashed")
			command(t, "cp", "-a", a.dir, crashed)
			a.ok(os.RemoveAll(filepath.Join(crashed, "a")))
			a.ok(os.Mkdir(filepath.Join(crashed, "a"), 0o700))
			crashed = obstruct(t, crashed)
			_, err := persist.Open(crashed, nil)
			require.ErrorContains(t, err, "cannot make")

			for _, repair := range []bool{false, true} {
				findings, err := persist.Check(background, crashed, &persist.CheckOptions{Repair: repair})
				a.ok(err)
				require.Contains(t, fmt.Sprint(findings), "true a committed write's file cannot be made")
			}
			require.Equal(t, []string{"1", "2"}, onHost(t, crashed, persist.Options{}).get("before", "after"))
			aside, err := readTree(filepath.Join(crashed, metaFolder, "aside"))
			a.ok(err)
			require.NotEmpty(t, aside.holding("cannot be applied"))
		})
	}
}

func TestAClassOnADiskThatIsNotMountedIsAnErrorAndNotEmpty(t *testing.T) {
	dir, other := t.TempDir(), t.TempDir()
	for _, class := range []string{"a", "journal"} {
		require.NoError(t, os.MkdirAll(filepath.Join(other, "disk", class), 0o700))
		require.NoError(t, os.Symlink(filepath.Join(other, "disk", class), filepath.Join(dir, class)))
	}
	running := onHost(t, dir, persist.Options{CacheSize: -1})
	running.put("d/k", "value")
	running.ok(os.Rename(filepath.Join(other, "disk"), filepath.Join(other, "away")))

	for _, a := range []*app{running, onHost(t, dir, persist.Options{ReadOnly: true})} {
		_, getErr := a.Get(background, "a", "d/k")
		_, backupErr := a.Backup(background, filepath.Join(t.TempDir(), "backup"), nil)
		_, statsErr := a.Stats(background)
		j, totalsErr := journalfs.Open(a.DB, nil)
		if totalsErr == nil {
			_, totalsErr = j.Totals(background, journalfs.Filter{})
		}
		for i, err := range []error{getErr, backupErr, statsErr, totalsErr} {
			require.ErrorContains(t, err, "leads nowhere", i)
			require.NotErrorIs(t, err, persist.ErrNotFound)
		}
	}
	require.ErrorContains(t, running.storing("d/j", "value")(), "leads nowhere")
	require.ErrorContains(t, running.Checkpoint(background), "leads nowhere", "a record was retired though its file could not be flushed")

	running.ok(os.Rename(filepath.Join(other, "away"), filepath.Join(other, "disk")))
	running.expect("d/k", "value")
	running.ok(running.Close())
}
