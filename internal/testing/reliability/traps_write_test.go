package reliability

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/testing/simfs"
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

func TestADeadWritersUnannouncedRecordIsNotOverwritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dead := newApp(t)
		a := dead.another()
		shared := disk.At(a.dir)
		a.ok(shared.MapPage(true))
		defer func() { a.ok(shared.Close()) }()

		// No call lies between writing a record and announcing it, so the page is
		// put back to how a death just there leaves it.
		tail := shared.Page().Tail.Load()
		defer dead.stopIn(dead.storing("k", "logged"), logFlush)() //nolint:errcheck // it is killed
		dead.proc.Kill()
		shared.Page().Tail.Store(tail)
		shared.Page().Appending.Store(true)

		require.ErrorIs(t, a.storing("k", "mine", persist.IfAbsent())(), persist.ErrConflict)
		a.afterCut(0).expect("k", "logged")
	})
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

func TestAFileThatWaitedThroughAFailedFlushIsMadeAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := launch(t, simfs.New(simfs.Options{NoNameless: true}), persist.Options{})
		slow := a.another()
		for i := range 40 { // enough for a flush of the whole disk
			a.put(fmt.Sprint(i), "filler")
		}
		finish := slow.stopIn(slow.storing("k", "value"), on(simfs.Open, "append.lock"))
		a.proc.SetHook(failing(is(simfs.SyncAll)))
		require.Error(t, a.Checkpoint(background))
		a.proc.SetHook(nil)
		a.ok(a.Checkpoint(background))

		slow.ok(finish())
		a.ok(a.Checkpoint(background))
		a.afterCut(0).expect("k", "value")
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

// Each writer keeps its key long enough for the other to find it busy.
func TestBatchesInOppositeOrdersDoNotSwapTheirKeysForever(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := launch(t, simfs.New(simfs.Options{}), persist.Options{})
		ctx, cancel := context.WithTimeout(background, 10*time.Second)
		defer cancel()
		results := make(chan error)
		for _, keys := range [][2]id{{"a/j", "a/k"}, {"a/k", "a/j"}} {
			writer := a.another()
			writer.proc.SetHook(func(c simfs.Call) error {
				if c.Op == simfs.TryLock && strings.HasSuffix(c.Path, "append.lock") {
					time.Sleep(time.Millisecond)
				} else if strings.HasSuffix(c.Path, "/j.lock") || strings.HasSuffix(c.Path, "/k.lock") {
					time.Sleep(map[simfs.Op]time.Duration{simfs.Stat: time.Millisecond, simfs.Remove: 20 * time.Millisecond}[c.Op])
				}
				return nil
			})
			go func() {
				results <- write{by(create, keys[0], "1", small), by(create, keys[1], "2", small)}.perform(ctx, writer.DB)
			}()
		}
		err := errors.Join(<-results, <-results)
		require.NotErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorIs(t, err, persist.ErrConflict)
	})
}
