package scenario

import (
	"context"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/keys"
	"github.com/fsjournal/fsjournal/persist"
)

// follow keeps a continuous backup, and is ready each time that it has caught up.
func follow(stop context.Context, args []string) error {
	db, err := persist.Open(args[0], &persist.Options{ReadOnly: true})
	if err != nil {
		return err
	}
	opts := persist.FollowOptions{Interval: 20 * time.Millisecond, Keep: 500 * time.Millisecond, Report: func(_ time.Time, err error) {
		if err != nil {
			panic(err)
		}
		crashtest.Ready()
	}}
	return db.FollowBackup(stop, args[1], &opts)
}

// Payers and a follower are killed at any point of their work, which includes merging and pruning.
// A restored store must balance, hold the start of the real journal, and lack no payment that the
// follower had reported as safe.
func TestAStoreKilledUnderLoadRestoresFromItsContinuousBackup(t *testing.T) {
	t.Parallel()
	dir, folder := t.TempDir(), t.TempDir()
	rng := rand.New(rand.NewPCG(crashtest.Seed(), 0))
	spawn := func(role string, args ...string) *crashtest.Child {
		child, err := crashtest.Spawn(role, args...)
		require.NoError(t, err)
		t.Cleanup(func() { _ = child.Kill() })
		require.NoError(t, child.AwaitReady())
		return child
	}
	var restoredKeys []string
	for round := range crashtest.Scale(2, 40) {
		children := []*crashtest.Child{spawn("pay", dir), spawn("pay", dir)}
		for earlier := len(restoredKeys); len(journalKeys(t, dir)) <= earlier; {
			time.Sleep(10 * time.Millisecond)
		}
		safe := len(journalKeys(t, dir))
		follower := spawn("follow", dir, folder)
		for range 5 + rng.IntN(crashtest.Scale(10, 60)) {
			require.NoError(t, follower.AwaitReady())
		}
		time.Sleep(time.Duration(rng.IntN(40_000)) * time.Microsecond)
		children = append(children, follower)
		rng.Shuffle(len(children), func(i, j int) { children[i], children[j] = children[j], children[i] })
		for _, child := range children {
			require.NoError(t, child.Kill())
		}

		all, at := journalKeys(t, dir), time.Time{}
		for i := range 2 { // the latest state, and the one before
			restored := filepath.Join(t.TempDir(), strconv.Itoa(round))
			copied, err := persist.RestoreFrom(t.Context(), persist.BackupSource{Path: folder, At: at}, restored, nil)
			require.NoError(t, err)
			findings, err := journalfs.Check(t.Context(), restored, nil)
			require.NoError(t, err)
			require.Empty(t, findings)
			audit(t, restored)
			got := journalKeys(t, restored)
			require.Equal(t, all[:len(got)], got)
			if i == 0 {
				require.GreaterOrEqual(t, len(got), safe)
				restoredKeys = got
			}
			at = copied.Time.Add(-1)
			if bases, _ := filepath.Glob(filepath.Join(folder, "*"+keys.FormatTime(copied.Time)+"*.base.tar")); len(bases) > 0 {
				break // what came before may have been pruned
			}
		}
	}
	t.Logf("the last restore holds %d payments", len(restoredKeys))
}

func journalKeys(t *testing.T, dir string) []string {
	db, j := open(t, dir, &persist.Options{ReadOnly: true})
	all := []string{}
	for entry, err := range j.Read(t.Context(), journalfs.Filter{}) {
		require.NoError(t, err)
		all = append(all, entry.Key)
	}
	require.NoError(t, j.Close())
	require.NoError(t, db.Close())
	return all
}
