package reliability

import (
	"bytes"
	"errors"
	"log/slog"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/persist"
)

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
			require.WithinRange(t, b.put("j", "later").Time, last.Time.Add(1), last.Time.Add(100*time.Microsecond))
			require.Equal(t, []string{"value", "later"}, reader.get("k", "j"))
		}
	})
}

func TestRecoveryKeepsAndReportsAnEditButNotATornCopy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t)
		edited, torn := a.Path(a.put("edited", "committed")), a.Path(a.put("torn", "committed"))
		a.ok(errors.Join(writeByHand(edited, "by hand"), writeByHand(torn, "com\x00\x00")))
		reader := launch(t, a.disk.Snapshot(nil), persist.Options{ReadOnly: true})
		require.Equal(t, []string{"by hand", "committed"}, reader.get("edited", "torn"))
		var log bytes.Buffer
		b := launch(t, a.disk.Snapshot(nil), persist.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		require.Equal(t, []string{"by hand", "committed"}, b.get("edited", "torn"))

		all, err := readTree(b.dir)
		b.ok(err)
		require.Len(t, all.holding("by hand"), 1)
		require.Contains(t, all.holding("committed"), ".fsjournal/aside/1/a/"+filepath.Base(edited))
		require.Contains(t, log.String(), filepath.Base(edited))
		require.NotContains(t, log.String(), filepath.Base(torn))
	})
}

func TestABackupThatOpensIsNeverTakenApart(t *testing.T) {
	a := newApp(t)
	a.put("k", "value")
	a.proc.SetHook(failing(func(c simfs.Call) bool {
		return on(simfs.SyncDir, "copy")(c) && attach(t, a.disk).canOpen("copy")
	}))
	_, err := a.Backup(background, a.proc.Path("copy"), nil)
	require.ErrorIs(t, err, syscall.EIO)
	a.proc.SetHook(nil)
	onHost(t, a.proc.Path("copy"), persist.Options{ReadOnly: true}).expect("k", "value")
}

func (a *app) canOpen(folder string) bool {
	db, err := persist.Open(a.proc.Path(folder), &persist.Options{ReadOnly: true})
	return err == nil && db.Close() == nil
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

func TestAReadOnlyOpenerThatCannotFlushADeadWritersRecordSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dead := newApp(t)
		defer dead.stopIn(dead.storing("k", "logged"), logFlush)() //nolint:errcheck // it is killed
		dead.proc.Kill()
		reader := attach(t, dead.disk)
		reader.proc.SetHook(failing(logFlush))
		_, err := persist.Open(reader.dir, &persist.Options{ReadOnly: true})
		require.ErrorIs(t, err, syscall.EIO)
	})
}

func TestRecoveryReplacesNoFileThatAnUnseenHeadHasRetired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t)
		a.put("k", "acknowledged")
		headFlush := on(simfs.SyncData, "head")
		a.proc.SetHook(func(c simfs.Call) error {
			if headFlush(c) {
				return simfs.Partly(syscall.EIO) // the disk has the head that retires the value
			}
			return nil
		})
		require.Error(t, a.Checkpoint(background))
		// The next head takes the same slot and retires nothing, but is only in the cache.
		a.proc.SetHook(nil)
		resume := a.stopIn(a.storing("j", "never logged"), headFlush)
		a.proc.Kill()
		require.Error(t, resume())

		var cuts []*simfs.Disk
		recovering := a.disk.Start(func(c simfs.Call) error {
			for seed := uint64(0); c.Op.Flushes() && seed < 20; seed++ {
				cuts = append(cuts, a.disk.Cut(seed))
			}
			return nil
		})
		defer recovering.Exit()
		db, err := persist.Open(recovering.Path(crashtest.StoreDir), &persist.Options{Logger: quiet})
		require.NoError(t, err)
		recovering.SetHook(nil)
		require.NoError(t, db.Close())
		for _, cut := range cuts {
			launch(t, cut, persist.Options{ReadOnly: true}).expect("k", "acknowledged")
		}
	})
}
