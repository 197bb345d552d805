package journalfs_test

import (
	"errors"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

// readAll tries every way to read a journal that holds layered entries and balances.
// It returns their errors, and fails the test for any answer that is not the true one.
func readAll(t *testing.T, db *persist.DB) error {
	ctx := t.Context()
	exists, err := journalfs.Exists(ctx, db, "journal")
	assert.True(t, err != nil || exists)
	j, openErr := journalfs.Open(db, nil)
	if openErr != nil {
		return openErr
	}
	total, totalErr := j.Totals(ctx, journalfs.Filter{})
	assert.True(t, totalErr != nil || total.Count == 100)
	entries, readErr := collect(j.Read(ctx, journalfs.Filter{}))
	assert.True(t, readErr != nil || len(entries) == 100)
	status, statusErr := j.Status(ctx)
	assert.True(t, statusErr != nil || len(status.Projections) == 1)
	found, stateErr := j.GetState(ctx, "balances", "user:1", new(int64))
	assert.True(t, stateErr != nil || found)
	_, findErr := j.Find(ctx, "k1")
	return errors.Join(err, totalErr, readErr, statusErr, stateErr, findErr, j.Close())
}

func TestUnreadableFolderIsNeverAbsence(t *testing.T) {
	process := simfs.New(simfs.Options{}).Start(nil)
	t.Cleanup(process.Exit)
	f := open(t, process.Path("store"), nil, atNoon()).layered()
	f.catchUp(balances())
	f.close()
	for _, folder := range []string{"journal", "journal/packs", "journal/index", "journal/recent", "journal/projections", "journal.state"} {
		process.SetHook(func(c simfs.Call) error {
			if strings.Contains(c.Path+"/", "store/"+folder+"/") {
				return syscall.EIO
			}
			return nil
		})
		db, err := persist.Open(f.dir, &persist.Options{ReadOnly: true})
		require.NoError(t, err)
		err = readAll(t, db)
		require.ErrorIs(t, err, syscall.EIO, folder)
		require.NotErrorIs(t, err, persist.ErrNotFound, folder)
		require.NoError(t, db.Close())
	}
}
