package reliability

import (
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
)

func TestFindingATombstoneCollectedBringsNothingBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t)
		a.put("k", "old")
		a.put("k", "moved")
		a.ok(write{move("a/k", "a/to")}.perform(background, a.DB))
		a.another().gc()
		_, err := a.Get(background, "a", "k") // which looks into the tombstone
		require.ErrorIs(t, err, persist.ErrNotFound)
		require.Equal(t, []string{"to"}, a.keys())
		a.put("k", "new", persist.IfAbsent())
	})
}

func TestAClockSetBackDoesNotMakeCollectedHistoryLookAbsent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := launch(t, simfs.New(ext4), persist.Options{NoGC: true, Retention: map[string]persist.Retention{"a": {For: time.Minute}}})
		old := a.put("k", "old")
		a.put("k", "new")
		idle(2 * time.Minute)
		require.Equal(t, 1, a.gc().Versions)
		behind := launch(t, a.disk.Cut(1), persist.Options{Clock: stoppedAt(old.Time)})
		_, err := behind.GetAt(background, "a", "k", old.Time)
		require.ErrorIs(t, err, persist.ErrCollected)
	})
}

func TestGCWaitsAMinuteForASuccessorCopiedByHand(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := launch(t, simfs.New(ext4), persist.Options{NoGC: true})
		a.put("k", "old")
		copied := versionPath(a.dir, "a/k", time.Now().Add(time.Second))
		idle(time.Minute)
		for _, part := range []string{"half", "half and the rest"} {
			a.ok(writeByHand(copied, part))
			idle(50 * time.Second)
			require.Zero(t, a.gc().Versions)
		}
		idle(20 * time.Second)
		require.Equal(t, 1, a.gc().Versions)
		a.afterCut(1).expect("k", "half and the rest")
	})
}

func TestAFileFromTheFutureMovesOnlyItsKeyAndItsTombstoneStays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, future := attach(t, simfs.New(ext4)), time.Date(2099, 1, 1, 0, 0, 0, 0, time.UTC)
		a.ok(a.another().Close())
		a.ok(vfs.MkdirAll(a.proc, filepath.Join(a.dir, "a"), vfs.Private))
		a.ok(writeByHand(versionPath(a.dir, "a/k", future), "stray"))
		a = launch(t, a.disk, persist.Options{NoGC: true, Retention: map[string]persist.Retention{"a": {}}})

		tombstone := a.del("k")
		require.True(t, tombstone.Time.After(future))
		require.Equal(t, time.Now().Year(), a.put("other", "value").Time.Year())
		require.Equal(t, 1, a.gc().Versions)
		_, err := a.proc.Stat(a.Path(tombstone))
		a.ok(err)
		a.put("k", "later")
		for seed := range uint64(simfs.FixedCuts) {
			a.afterCut(seed).expect("k", "later")
		}
	})
}
