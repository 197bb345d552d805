package reliability

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
)

var logFlush = on(simfs.SyncData, "log.")

func TestADeadWritersRecordIsDurableOnceAnyoneGoesByIt(t *testing.T) {
	for name, look := range map[string]func(*app){
		"a failed condition": func(a *app) {
			require.ErrorIs(a.t, a.storing("k", "mine", persist.IfAbsent())(), persist.ErrConflict)
		},
		"Update": func(a *app) {
			_, err := a.Update(background, "a", "k", func(persist.Object) (any, error) { return nil, persist.ErrNoChange })
			a.ok(err)
		},
		"FetchLatest": func(a *app) {
			_, err := a.FetchLatest(background, "a", "k")
			a.ok(err)
		},
		"Lock": func(a *app) {
			_, err := a.Lock(background, "a", "k")
			a.ok(err)
		},
	} {
		timeless(t, name, func(t *testing.T) {
			dead := newApp(t)
			a := dead.another()
			defer dead.stopIn(dead.storing("k", "logged"), logFlush)() //nolint:errcheck // it is killed
			dead.proc.Kill()
			a.expect("k", "")
			look(a)
			a.expect("k", "logged")
			a.afterCut(0).expect("k", "logged")
		})
	}
}

func TestACommittedWriteIsNeverSkipped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t)
		hand := attach(t, a.disk)
		folder := filepath.Join(hand.dir, "a", "d")
		finish := a.stopIn(a.storing("d/k", "value"), logFlush)
		a.ok(hand.proc.RemoveDir(folder))
		a.ok(writeByHand(folder, "in the way"))

		for _, err := range []error{finish(), a.storing("later", "value")()} {
			require.ErrorContains(t, err, filepath.Join(a.dir, "a", "d"))
		}
		a.ok(hand.proc.Remove(folder))
		a.put("later", "value")
		a.expect("d/k", "value")
	})
}

func TestNobodyIsAcknowledgedBeyondAHoleInTheLog(t *testing.T) {
	for name, evict := range map[string]bool{"still cached": false, "evicted": true} {
		timeless(t, name, func(t *testing.T) {
			unlucky := newApp(t)
			other := unlucky.another()
			other.put("k", "old")
			unlucky.proc.SetHook(failing(logFlush))
			require.ErrorIs(t, unlucky.storing("k", "new")(), persist.ErrUnknownOutcome)
			if evict {
				other.disk.Evict()
			}
			other.put("later", "value")
			require.Equal(t, other.get("k", "later"), other.afterCut(0).get("k", "later"))
		})
	}
}

func TestFilesAreWrittenAgainAfterAFailedCheckpoint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := launch(t, simfs.New(ext4), persist.Options{CacheSize: -1})
		other := a.another()
		a.put("k", "value")
		a.proc.SetHook(failing(is(simfs.SyncFile)))
		require.Error(t, a.Checkpoint(background))
		a.disk.Evict()
		a.expect("k", "value")
		other.ok(other.Checkpoint(background))
		require.Len(t, attach(t, a.disk.Cut(0)).files().holding("value"), 1)
	})
}

func TestTwinKeysThatShareALockFileDoNotDeadlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := launch(t, simfs.New(exFAT), persist.Options{})
		ctx, cancel := context.WithTimeout(background, time.Second)
		defer cancel()
		a.ok(write{by(create, "a/k", "1", small), by(create, "a/K", "2", small)}.perform(ctx, a.DB))
		a.ok(write{move("a/k", "a/j"), move("a/j", "a/J")}.perform(ctx, a.DB))
		lock, err := a.Lock(ctx, "a", "k", "l", "K")
		a.ok(err)
		_, err = lock.Store(ctx, "k", "held", persist.IfAbsent())
		a.ok(err)
	})
}

func TestABadRecordIsTheEndOfTheLogIfItWasNeverFlushed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := newApp(t)
		second := first.another()
		first.put("k", "acknowledged")
		defer first.stopIn(first.storing("k", "earlier"), logFlush)()                     //nolint:errcheck // only its record matters
		defer second.stopIn(second.storing("j", "later"), on(simfs.Lock, "flush.lock"))() //nolint:errcheck // likewise
		crashed := attach(t, first.disk.Cut(3))
		second.proc.Kill()
		_, err := spoil(crashed.dir, "earlier")
		crashed.ok(err)
		a := crashed.another()
		require.Equal(t, []string{"acknowledged", ""}, a.get("k", "j"))
		// A record of just the lost one's length must not lead on to the later one.
		a.put("k", "another")
		require.Equal(t, []string{"another", ""}, a.afterCut(0).get("k", "j"))
	})
}

func TestABadRecordIsDamageIfALaterOneSaysItWasFlushed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t)
		a.put("k", "earlier")
		a.put("j", "later")
		crashed := attach(t, a.disk.Cut(0))
		path, err := spoil(crashed.dir, "earlier")
		crashed.ok(err)
		for _, readOnly := range []bool{true, false} {
			_, err := persist.Open(crashed.dir, &persist.Options{ReadOnly: readOnly})
			require.ErrorIs(t, err, persist.ErrDamaged)
			require.ErrorContains(t, err, path)
		}
	})
}

func TestOldRecordsInAReusedLogAreNotReplayed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t)
		a.put("k", "1")
		a.put("j", "1")
		a.ok(a.Checkpoint(background))
		a.del("j")
		a.gc()
		a.put("k", "2") // just covers the first record
		a.ok(a.proc.SyncAll(a.dir))
		require.Equal(t, []string{"2", ""}, a.afterCut(0).get("k", "j"))
	})
}

func TestRecoveryTrustsNeitherThePageNorTheClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t)
		idle(time.Millisecond)
		last := a.put("k", "value")
		for _, fill := range []string{"\x00", "\x01", "\xff"} {
			crashed := attach(t, a.disk.Cut(0))
			crashed.ok(writeByHand(filepath.Join(crashed.dir, metaFolder, "page"), strings.Repeat(fill, simfs.BlockSize)))
			reader := launch(t, crashed.disk, persist.Options{ReadOnly: true})
			reader.expect("k", "value")
			b := launch(t, crashed.disk, persist.Options{Clock: stoppedAt(time.Unix(0, 0))})
			require.Equal(t, last.Time.Add(1), b.put("j", "later").Time)
			require.Equal(t, []string{"value", "later"}, reader.get("k", "j"))
		}
	})
}

func TestRecoveryKeepsAndReportsAnEditButNotATornCopy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t)
		edited, torn := a.Path(a.put("edited", "committed")), a.Path(a.put("torn", "committed"))
		a.ok(errors.Join(writeByHand(edited, "by hand"), writeByHand(torn, "com\x00\x00")))
		var log bytes.Buffer
		b := launch(t, a.disk.Snapshot(nil), persist.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		require.Equal(t, []string{"committed", "committed"}, b.get("edited", "torn"))

		all, err := readTree(b.dir)
		b.ok(err)
		require.Len(t, all.holding("by hand"), 1)
		require.Contains(t, log.String(), filepath.Base(edited))
		require.NotContains(t, log.String(), filepath.Base(torn))
	})
}

func TestAReadOnlyOpenerChangesNothingAndIsNotFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, big := newApp(t), sized("big", large).value()
		a.put("k", "value")
		a.put("big", big)
		reader := attach(t, a.disk.Cut(0))
		reader.proc.SetHook(forbid(t, simfs.Op.Changes))
		reader.DB = openAt(t, reader.dir, persist.Options{ReadOnly: true})
		require.Equal(t, []string{"value", big}, reader.get("k", "big"))
		require.Empty(t, reader.files().holding("value"))
		require.Len(t, reader.another().files().holding("value"), 1)
		require.Equal(t, []string{"value", big}, reader.get("k", "big"))
	})
}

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
		a = launch(t, a.disk, persist.Options{NoGC: true})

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
