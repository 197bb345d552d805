package reliability

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/queue"
)

// putMany stores the keys 0 to n-1, and returns a check that a store holds them.
func (a *app) putMany(n int) (check func(*app)) {
	value := func(i int) string { return strings.Repeat(fmt.Sprint("value ", i), 100) }
	for i := range n {
		a.put(fmt.Sprint(i), value(i))
	}
	return func(b *app) {
		b.t.Helper()
		for i := range n {
			b.expect(fmt.Sprint(i), value(i))
		}
	}
}

// withoutLog launches a process on what a power cut leaves of the class folders.
func (a *app) withoutLog() *app {
	bare := attach(a.t, a.disk.Cut(0))
	a.ok(vfs.RemoveTree(bare.proc, filepath.Join(bare.dir, metaFolder)))
	return bare.another()
}

func TestAWriteErrorThatAnotherProgramHearsFirstLosesNothing(t *testing.T) {
	for name, opts := range map[string]simfs.Options{"ext4": ext4, "exFAT": exFAT} {
		for _, count := range []int{1, 50} {
			timeless(t, fmt.Sprint(name, " ", count), func(t *testing.T) {
				a := launch(t, simfs.New(opts), persist.Options{})
				holdsAll := a.putMany(count)
				a.disk.LoseWrites()
				a.disk.Evict()
				holdsAll(a)
				a.ok(a.Close())
				holdsAll(a.withoutLog())
			})
			timeless(t, fmt.Sprint(name, " ", count, " and a later process checkpoints"), func(t *testing.T) {
				a := launch(t, simfs.New(opts), persist.Options{})
				holdsAll := a.putMany(count)
				a.disk.LoseWrites()
				later := a.another()
				a.ok(a.Close())
				a.ok(later.Close())
				holdsAll(a.withoutLog())
			})
		}
	}
}

func TestADraftFromBeforeTheCheckpointerOpenedIsNotTrusted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t)
		finish := a.stopIn(a.storing("k", "drafted"), on(simfs.Lock, "append.lock"))
		a.disk.LoseWrites()
		later := a.another()
		a.ok(finish())
		later.putMany(50)
		a.ok(errors.Join(a.Close(), later.Close()))
		a.withoutLog().expect("k", "drafted")
	})
}

func TestACheckpointDoesNotUndoAnEditThatShortensAFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t)
		path := a.Path(a.put("k", "first line\nsecond line\n"))
		idle(3 * time.Second)
		a.ok(writeByHand(path, "first line\n"))
		a.ok(a.Close())
		a.another().expect("k", "first line\n")
	})
}

func TestTheLastCloseCoversAWriterThatCameAndWent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t)
		a.put("k", "from a")
		finish := a.stopIn(a.Close, is(simfs.SyncFile))
		b := a.another()
		b.put("j", "from b")
		a.ok(b.Close())
		a.ok(finish())
		require.Equal(t, []string{"from a", "from b"}, a.withoutLog().get("k", "j"))
	})
}

func TestOpenRefusesASystemThatCannotKeepAStore(t *testing.T) {
	for cause, c := range map[string]struct {
		opts simfs.Options
		hook simfs.Hook
	}{
		"locks exclude nobody": {opts: simfs.Options{NoLocks: true}},
		"is on NFS":            {opts: simfs.Options{System: vfs.System{Network: "NFS"}}},
		"without the file locks": {hook: func(c simfs.Call) error {
			if c.Op == simfs.TryLock {
				return syscall.EBADF
			}
			return nil
		}},
	} {
		a := attach(t, simfs.New(c.opts))
		a.proc.SetHook(c.hook)
		_, err := persist.Open(a.dir, nil)
		require.ErrorContains(t, err, cause)
	}
}

func TestABackupMayLieOnANetworkFileSystem(t *testing.T) {
	a, server := newApp(t), attach(t, simfs.New(simfs.Options{System: vfs.System{Network: "SMB"}}))
	a.put("k", "value")
	_, err := a.Backup(background, server.dir, nil)
	a.ok(err)
	_, err = persist.Restore(background, server.dir, a.proc.Path("restored"), nil)
	a.ok(err)
	onHost(t, a.proc.Path("restored"), persist.Options{}).expect("k", "value")
}

func TestNoFileIsNamelessWhereThatIsSlow(t *testing.T) {
	a := launch(t, simfs.New(simfs.Options{System: vfs.System{SlowNameless: true}}), persist.Options{})
	a.proc.SetHook(forbid(t, func(op simfs.Op) bool { return op == simfs.CreateNameless }))
	a.putMany(3)(a)
}

// drainsAQueueOnAFullDisk has more jobs than the reserve has blocks.
func drainsAQueueOnAFullDisk(t *testing.T, db *persist.DB, fill func()) {
	const jobs = 150
	q, err := queue.Open(background, db, "q", nil)
	require.NoError(t, err)
	for range jobs {
		_, err := q.Put(background, strings.Repeat("x", 100))
		require.NoError(t, err)
	}
	require.NoError(t, db.Checkpoint(background))
	fill()
	for i := range jobs {
		job, err := q.TryTake(background)
		require.NoError(t, err, "job %d", i)
		require.NoError(t, job.Ack(background), "job %d", i)
	}
	_, err = q.TryTake(background)
	require.ErrorIs(t, err, queue.ErrEmpty)
}

func TestAQueueDrainsOnAFullDisk(t *testing.T) {
	for name, opts := range map[string]simfs.Options{"ext4": ext4, "exFAT": exFAT} {
		timeless(t, name, func(t *testing.T) {
			a := launch(t, simfs.New(opts), persist.Options{})
			drainsAQueueOnAFullDisk(t, a.DB, a.fill)
		})
	}
}

func TestMoreDeletesThanTheReserveHoldsWorkOnAFullDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := launch(t, simfs.New(ext4), persist.Options{NoGC: true}) // as the command opens it
		a.putMany(200)
		a.ok(a.Checkpoint(background))
		a.fill()
		for i := range 199 {
			a.del(fmt.Sprint(i))
		}
		a.ok(a.Purge(background, "a", "199"))
		require.Empty(t, a.keys())
	})
}

func TestAMovedStoreNeverServesTheDirectoryThatTookItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old := newApp(t)
		old.put("n", "0")
		reader := launch(t, old.disk, persist.Options{ReadOnly: true})
		reader.expect("n", "0")
		_, err := old.Backup(background, old.proc.Path("backup"), nil)
		old.ok(err)
		old.put("n", "1")
		underWay := old.stopIn(old.storing("n", "2"), logFlush)

		person := attach(t, old.disk)
		old.ok(person.proc.Rename(person.dir, person.proc.Path("moved")))
		_, err = persist.Restore(background, person.proc.Path("backup"), person.dir, nil)
		old.ok(err)
		restored := person.files()

		require.ErrorIs(t, underWay(), persist.ErrMustReopen)
		require.ErrorIs(t, old.storing("other/key", "3")(), persist.ErrMustReopen)
		idle(2 * time.Second)
		for _, handle := range []*app{old, reader} {
			_, err = handle.Get(background, "a", "n")
			require.ErrorIs(t, err, persist.ErrMustReopen)
		}
		require.ErrorIs(t, old.Close(), persist.ErrMustReopen)
		require.Equal(t, restored, person.files())
		person.another().expect("n", "0")
		require.Contains(t, []string{"1", "2"}, onHost(t, person.proc.Path("moved"), persist.Options{}).get("n")[0])
	})
}

func TestAStoreThatHasGoneIsNotEmpty(t *testing.T) {
	a := newApp(t)
	a.put("d/k", "value")
	b := a.another()
	a.ok(a.proc.Rename(a.dir, a.proc.Path("moved")))
	for _, handle := range []*app{a, b} { // one has listed the folder and one has not
		_, err := handle.Get(background, "a", "d/k")
		require.ErrorIs(t, err, persist.ErrMustReopen)
	}
}

func TestAWriterWhoseFileWasRemovedStops(t *testing.T) {
	a := newApp(t)
	a.put("k", "before")
	a.ok(vfs.RemoveTree(a.proc, filepath.Join(a.dir, metaFolder, "writers")))
	require.ErrorIs(t, a.storing("j", "after")(), persist.ErrMustReopen)
	a.another().expect("k", "before")
}

// command runs a program, or skips the test if there is none.
func command(t *testing.T, name string, args ...string) string {
	t.Helper()
	output, err := exec.CommandContext(context.WithoutCancel(t.Context()), name, args...).CombinedOutput()
	if errors.Is(err, exec.ErrNotFound) {
		t.Skip(err)
	}
	require.NoError(t, err, "%s: %s", name, output)
	return string(output)
}

func TestACopyOverAnOpenStoreIsAnErrorAndNoCrash(t *testing.T) {
	for name, snapshot := range map[string]func(a *app, to string){
		"a copy": func(a *app, to string) { command(a.t, "cp", "-a", a.dir, to) },
		"a backup": func(a *app, to string) {
			_, err := a.Backup(background, to, nil)
			a.ok(err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			a, saved := onHost(t, t.TempDir(), persist.Options{}), filepath.Join(t.TempDir(), "snapshot")
			a.put("k", "saved")
			snapshot(a, saved)
			a.put("j", "later")
			command(t, "cp", "-a", saved+"/.", a.dir)
			require.ErrorIs(t, a.storing("i", "lost?")(), persist.ErrMustReopen)

			// The old handle is still open, and keeps nobody from going on.
			b := onHost(t, a.dir, persist.Options{})
			b.put("i", "again")
			require.Equal(t, []string{"saved", "later", "again"}, b.get("k", "j", "i"))
		})
	}
	t.Run("half way", func(t *testing.T) {
		a := onHost(t, t.TempDir(), persist.Options{})
		a.put("k", "value")
		if err := os.Truncate(filepath.Join(a.dir, metaFolder, "page"), 0); err != nil {
			t.Skip("this system protects a mapped file:", err)
		}
		_, err := a.Get(background, "a", "k")
		require.ErrorIs(t, err, persist.ErrMustReopen)
		onHost(t, a.dir, persist.Options{}).expect("k", "value")
	})
}

func TestGitTakesTheValuesAndSettingsAndNoWorkingFiles(t *testing.T) {
	a := onHost(t, t.TempDir(), persist.Options{})
	kept := a.put("d/kept", "value", persist.IfAbsent())
	a.put("gone", "a secret")
	a.del("gone")
	a.gc()
	large := a.put("large", bytes.Repeat([]byte("x"), large))
	command(t, "git", "-C", a.dir, "init", "-q")
	command(t, "git", "-C", a.dir, "add", "-A")
	require.ElementsMatch(t, []string{
		".gitignore", ".fsjournal/.gitignore", "a/.retention.json",
		"a/d/" + filepath.Base(a.Path(kept)), "a/" + filepath.Base(a.Path(large)),
	}, strings.Fields(command(t, "git", "-C", a.dir, "ls-files")))
}

func TestWritesThatTakeSpaceLeaveTheLastOfTheReserveToDeletes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t)
		a.put("k", "value")
		a.put("shrinks", "a long value")
		a.ok(a.Checkpoint(background))
		a.fill()
		_, err := a.Update(background, "a", "shrinks", func(persist.Object) (any, error) { return "short", nil }, persist.UseReserve())
		a.ok(err)
		for i := 0; err == nil; i++ {
			err = a.storing(fmt.Sprint(i), "grows", persist.UseReserve())()
		}
		require.True(t, vfs.IsFull(err), err)
		a.del("k")
	})
}

func TestAStoreOpensThoughItsTopFolderIsNotWritable(t *testing.T) {
	a := attach(t, simfs.New(ext4))
	a.proc.SetHook(failing(on(simfs.Rename, "store/.gitignore")))
	onHost(t, a.dir, persist.Options{}).put("k", "value")
}

func TestAFileIsMarkedAsOursWithoutADescriptor(t *testing.T) {
	a := launch(t, simfs.New(exFAT), persist.Options{Clock: stoppedAt(time.Now().Add(time.Hour))})
	a.proc.SetHook(failing(on(simfs.OpenRW, "store/a/")))
	a.put("k", "old")
	a.put("k", "new")
	a.proc.SetHook(nil)
	report := a.gc()
	require.Equal(t, []int{1, 0}, []int{report.Versions, report.Aside})
}
