package reliability

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/persist"
)

// addByHand copies in a file for a key, with a date, and flushes it.
func (a *app) addByHand(key, value string, at time.Time) {
	a.t.Helper()
	path := a.Path(persist.Version{Class: "a", Key: key, Time: at, Ext: "txt"})
	a.ok(writeByHand(path, value))
	a.ok(a.proc.SyncFile(path))
	a.ok(a.proc.SyncDir(a.dir + "/a"))
}

func TestCollectedHistoryAheadOfTheClockIsNotTakenForAbsenceAfterAPowerCut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t)
		a.put("other", "value")
		ahead := time.Now().Add(30 * time.Second)
		a.addByHand("k", "by hand", ahead)
		idle(2 * time.Second)
		a.put("k", "later")
		require.Equal(t, 1, a.gc().Versions)
		_, err := a.afterCut(1).GetAt(background, "a", "k", ahead)
		require.ErrorIs(t, err, persist.ErrCollected)
	})
}

func TestARecoveryBringsBackNoTombstoneOverAFileWithThePresentDate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t)
		a.put("other", "value")
		behind := func() time.Time { return time.Now().Add(-20 * time.Second) }
		b := launch(t, a.disk, persist.Options{Clock: behind})
		a.ok(a.Close())
		b.put("k", "value")
		tombstone := b.del("k")
		exists := func() bool {
			_, err := b.proc.Lstat(b.Path(tombstone))
			return err == nil
		}
		idle(3 * time.Second)
		require.True(t, exists(), "until its record is retired, a person must see it, to date a file after it")
		idle(10 * time.Second)
		require.False(t, exists())

		b.addByHand("k", "by hand", tombstone.Time.Add(-time.Second))
		b.afterCut(0).expect("k", "by hand")
	})
}

func TestAnExpiryHidesNoFileThatWasJustAddedToAPolledFolder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := launch(t, simfs.New(simfs.Options{NoWatcher: true}), persist.Options{NoGC: true, Retention: map[string]persist.Retention{"a": {All: true}}})
		a.put("k", "brief", persist.TTL(300*time.Millisecond))
		a.gc()
		a.expect("k", "brief")
		idle(200 * time.Millisecond)
		a.addByHand("k", "by hand", time.Now())
		idle(200 * time.Millisecond)
		a.gc()
		idle(2 * time.Second)
		a.expect("k", "by hand")
	})
}

func TestAnIdleStoreFillsItsReserveOnceThereIsRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t)
		a.ok(a.Close())
		a.disk = a.disk.Cut(0) // which takes the reserve
		a.disk.SetCapacity(a.disk.Used() + 4*simfs.BlockSize)
		b := a.another()
		require.True(t, b.LowOnSpace())
		b.disk.SetCapacity(0)
		idle(3 * time.Second)
		b.disk.SetCapacity(b.disk.Used())
		require.False(t, b.LowOnSpace())
	})
}
