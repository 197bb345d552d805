package collector

import (
	"context"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/gc"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/lockfile"
)

func TestAPassRemovesWhatRetentionGivesUp(t *testing.T) {
	withCollector(t, func(t *testing.T, x *fixture) {
		x.retain(gc.Retention{Versions: 2})
		x.put("k")
		second, third, other := x.put("k"), x.put("k"), x.put("other")
		assert.Equal(t, gc.Report{Versions: 1, Bytes: 5}, x.pass())
		x.requireFiles(second, third, other)
		assert.Equal(t, second.Time, x.dir.GCHorizon())
		assert.Zero(t, x.pass())
	})
}

func TestADeletedKeysTombstoneGoesLast(t *testing.T) {
	withCollector(t, func(t *testing.T, x *fixture) {
		first, second, tombstone := x.put("d/k"), x.put("d/k"), x.delete("d/k")
		lock, folder := x.dir.LockPath(first.Key), x.dir.FolderPath(first.Folder())
		x.saveByHand(lock, "")
		x.checkpoint()

		var steps []string
		x.process.SetHook(func(c simfs.Call) error {
			path := x.process.Path(c.Path)
			if c.Op == simfs.Remove || c.Op == simfs.RemoveDir || c.Op == simfs.SyncFile || c.Op == simfs.SyncDir && path == folder {
				steps = append(steps, string(c.Op)+" "+path)
			}
			if c.Op == simfs.Remove && path == x.dir.Path(tombstone) {
				assert.Positive(t, x.log.TombstoneRemovals(), "listings are warned first")
			}
			return nil
		})
		x.pass()
		assert.Equal(t, []string{
			"syncfile " + x.dir.Path(tombstone), "syncdir " + folder,
			"remove " + x.dir.Path(first), "remove " + x.dir.Path(second), "syncdir " + folder,
			"remove " + lock, "remove " + x.dir.Path(tombstone), "removedir " + folder,
		}, steps)
	})
}

func TestARetentionChangeDuringASweepStopsIt(t *testing.T) {
	withCollector(t, func(t *testing.T, x *fixture) {
		old, current := x.put("k"), x.put("k")
		x.checkpoint()
		// The sweep looks at the successor after it has judged the key.
		x.on(x.dir.Path(current), func() error {
			x.retain(gc.Retention{All: true})
			return nil
		}, simfs.Stat)
		var r gc.Report
		require.NoError(t, x.sweepAll(t.Context(), map[disk.Key]struct{}{old.Key: {}}, &r, allGarbage, nil))
		assert.Equal(t, gc.Report{Skipped: 1}, r)
		assert.Zero(t, x.pass())
		x.requireFiles(old, current)
	})
}

func TestAHoldStopsGCUntilItIsReleased(t *testing.T) {
	withCollector(t, func(t *testing.T, x *fixture) {
		old := x.put("k")
		release, err := Hold(t.Context(), x.dir)
		require.NoError(t, err)
		current := x.put("k")
		assert.Equal(t, gc.Report{Skipped: 1}, x.pass())
		x.requireFiles(old, current)

		require.NoError(t, release())
		x.sweep(true)
		x.requireFiles(current)
	})
}

func TestAReaderKeepsItsVersionAndTheTombstoneOverIt(t *testing.T) {
	withCollector(t, func(t *testing.T, x *fixture) {
		read := x.put("k")
		x.put("k")
		tombstone := x.delete("k")
		reader, err := lockfile.TryExisting(x.dir.Path(read), lockfile.Shared)
		require.NoError(t, err)
		assert.Equal(t, gc.Report{Versions: 1, Bytes: 5, Skipped: 1}, x.pass())
		x.requireFiles(read, tombstone)

		require.NoError(t, reader.Release())
		x.sweep(true)
		x.requireFiles()
	})
}

func TestAFailedRemovalKeepsTheTombstoneAndIsTriedAgain(t *testing.T) {
	withCollector(t, func(t *testing.T, x *fixture) {
		old, tombstone := x.put("k"), x.delete("k")
		x.put("other")
		other := x.put("other")
		x.checkpoint()
		x.on(x.dir.Path(old), func() error { return syscall.EIO }, simfs.Remove)
		_, err := x.Pass(t.Context(), "")
		require.ErrorIs(t, err, syscall.EIO)
		x.requireFiles(old, tombstone, other)
		x.sweep(true)
		x.requireFiles(other)
	})
}

func TestNothingGoesIfItsSuccessorCannotBeFlushed(t *testing.T) {
	withCollector(t, func(t *testing.T, x *fixture) {
		old, current := x.put("k"), x.put("k")
		x.checkpoint()
		x.on(x.dir.Path(current), func() error { return syscall.EIO }, simfs.SyncFile)
		_, err := x.Pass(t.Context(), "")
		require.ErrorIs(t, err, syscall.EIO)
		x.requireFiles(old, current)
	})
}

func TestAQuickSweepTakesOnlyVersionsThatAreStillInTheLog(t *testing.T) {
	withCollector(t, func(_ *testing.T, x *fixture) {
		durable := x.put("k")
		x.pass()
		x.put("k")
		current := x.put("k")
		x.sweep(false)
		x.requireFiles(durable, current)
		x.sweep(true)
		x.requireFiles(current)
	})
}

func TestAnExpiredKeyGoesWithoutAnotherWriteOrScan(t *testing.T) {
	withCollector(t, func(_ *testing.T, x *fixture) {
		x.retain(gc.Retention{Expire: time.Hour, All: true})
		old, current := x.put("k"), x.put("k")
		x.pass()
		time.Sleep(time.Hour - time.Nanosecond)
		x.sweep(true)
		x.requireFiles(old, current)
		time.Sleep(time.Nanosecond)
		x.sweep(true)
		x.requireFiles()
	})
}

func TestAnEditOfASupersededVersionGoesAside(t *testing.T) {
	withCollector(t, func(t *testing.T, x *fixture) {
		early, late := x.put("early"), x.put("late")
		x.checkpoint()
		x.saveByHand(x.dir.Path(early), "seen")
		time.Sleep(time.Hour)
		current := []disk.Version{x.put("early"), x.put("late")}
		x.saveByHand(x.dir.Path(late), "unseen")
		assert.Equal(t, gc.Report{Versions: 2, Bytes: 10, Aside: 1}, x.pass())
		x.requireFiles(current...)

		kept, err := vfs.ReadFile(x.dir.FS, disk.At(vfs.Join(x.dir.Meta(disk.AsideFolder), "1")).Path(late))
		require.NoError(t, err)
		assert.Equal(t, "unseen", string(kept))
	})
}

func TestASuccessorMadeByHandIsTrustedAfterAMinute(t *testing.T) {
	withCollector(t, func(t *testing.T, x *fixture) {
		old := x.put("k")
		copied := disk.Version{Key: old.Key, Time: old.Time + 1, Ext: "txt"}
		time.Sleep(time.Hour)
		x.saveByHand(x.dir.Path(copied), "half")
		assert.Equal(t, gc.Report{Skipped: 1}, x.pass())
		time.Sleep(quietPeriod + time.Second)
		x.sweep(true)
		x.requireFiles(copied)
	})
}

func TestAScanRemovesOnlyLeftoversThatNobodyUses(t *testing.T) {
	withCollector(t, func(t *testing.T, x *fixture) {
		folder := x.put("k").Folder()
		dead := x.dir.In(folder, ".tmp-AAAAAAAAAAAAAAAA-1")
		unused, held, foreign := x.dir.LockPath(key("unused")), x.dir.LockPath(key("held")), x.dir.LockPath(key("Cargo"))
		x.saveByHand(dead, "half")
		x.saveByHand(unused, "")
		x.saveByHand(foreign, "[[package]]")
		lock, err := lockfile.Try(held, lockfile.Exclusive)
		require.NoError(t, err)
		live, err := x.dir.Spool(t.Context(), folder, strings.NewReader("under way"))
		require.NoError(t, err)

		assert.Equal(t, gc.Report{Leftovers: 2}, x.pass())
		for path, stays := range map[string]bool{dead: false, unused: false, held: true, foreign: true, x.dir.In(folder, live): true} {
			assert.Equal(t, stays, x.exists(path), path)
		}
		require.NoError(t, lock.Release())
	})
}

func TestTheBackgroundLoopFollowsAChangeOfRetention(t *testing.T) {
	withCollector(t, func(t *testing.T, x *fixture) {
		x.retain(gc.Retention{All: true})
		old, current := x.put("k"), x.put("k")
		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		defer running.Wait()
		defer stop()
		running.Go(func() { x.Run(ctx, quiet) })

		time.Sleep(3 * fullPassEvery)
		x.requireFiles(old, current)
		x.retain(gc.Retention{})
		time.Sleep(3 * fullPassEvery)
		x.requireFiles(current)
	})
}

func TestAPurgeIgnoresRetentionAndErasesTheLog(t *testing.T) {
	withCollector(t, func(t *testing.T, x *fixture) {
		x.retain(gc.Retention{All: true})
		secret, other := x.write("k", "txt", "a secret"), x.put("other")
		require.NoError(t, x.Purge(t.Context(), "c", []disk.Key{secret.Key}, func([]disk.Key) error {
			x.delete("k")
			return nil
		}))
		x.requireFiles(other)
		require.NoError(t, x.dir.WalkFiles(x.dir.Root, func(path string, _ vfs.Info) error {
			content, err := vfs.ReadFile(x.dir.FS, path)
			assert.False(t, strings.Contains(string(content), "a secret"), path)
			return err
		}))
	})
}
