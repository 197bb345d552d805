package persist_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/persist"
)

func TestAFinishedBackupHasItsListAfterAPowerCut(t *testing.T) {
	disk := simfs.New(simfs.Options{})
	var cuts []*simfs.Disk
	writer := disk.Start(nil)
	t.Cleanup(writer.Exit)
	db := open(t, writer.Path("store"))
	version := put(t, db, "k", "value")
	writer.SetHook(func(c simfs.Call) error {
		if c.Op == simfs.SyncDir && c.Path == "backup/.fsjournal" {
			for seed := range uint64(30) {
				cuts = append(cuts, disk.Cut(seed))
			}
		}
		return nil
	})
	require.NoError(t, errorOf(db.Backup(t.Context(), writer.Path("backup"), nil)))
	finished := 0
	for _, cut := range cuts {
		p := cut.Start(nil)
		t.Cleanup(p.Exit)
		backup, err := persist.Open(p.Path("backup"), &persist.Options{ReadOnly: true})
		if err != nil {
			continue
		}
		if path := backup.Path(version); p.Remove(path) == nil {
			finished++
			requireDamageIn(t, path, errorOf(backup.Backup(t.Context(), p.Path("restored"), nil)))
		}
		require.NoError(t, backup.Close())
	}
	require.NotZero(t, finished)
}
