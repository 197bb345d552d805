package reliability

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
	"github.com/fsjournal/fsjournal/persist"
)

func TestFilesAreWholeWhenNamedAndOnlyAdded(t *testing.T) {
	for name, disk := range map[string]simfs.Options{"ext4": ext4, "exFAT": exFAT} {
		timeless(t, name, func(t *testing.T) {
			a := launch(t, simfs.New(disk), persist.Options{NoGC: true})
			person, known := attach(t, a.disk), tree{}
			look := func(simfs.Call) error {
				files := person.files()
				maps.DeleteFunc(files, func(name, _ string) bool { _, ok := keys.ParseFile(filepath.Base(name)); return !ok })
				require.Subset(t, files, known)
				known = files
				_, err := files.state([]string{"a"})
				require.NoError(t, err)
				return nil
			}
			a.proc.SetHook(look)
			want := state{}
			for _, w := range []write{
				{put("a/k", "1", small)}, {put("a/k", "2", large)}, {by(update, "a/k", "3", medium)},
				{move("a/k", "a/d/k")}, {put("a/j", "4", small), del("a/d/k")},
			} {
				a.ok(w.perform(background, a.DB))
				want, _ = w.apply(want)
				got, err := person.files().state([]string{"a"})
				a.ok(err)
				require.Equal(t, want, got, "when the write returns")
			}
			a.ok(a.Close())
			require.Len(t, known, 7)
		})
	}
}

func TestAPlainWriteWaitsForNoReaderLockGCOrUserCode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := launch(t, simfs.New(ext4), persist.Options{NoGC: true})
		collector := launch(t, a.disk, persist.Options{NoGC: true})
		a.put("k", "1")
		a.put("k", "2")
		defer collector.stopIn(func() error { return operations["gc"](collector) }, on(simfs.Remove, "/a/k."))() //nolint:errcheck // not under test
		_, err := a.Open(background, "a", "k")
		a.ok(err)

		var given []string
		_, err = a.Update(background, "a", "k", func(o persist.Object) (any, error) {
			given = append(given, string(o.Data))
			if len(given) == 1 {
				ctx, cancel := context.WithTimeout(background, time.Millisecond)
				defer cancel()
				_, err := a.Store(ctx, "a", "k", "plain")
				a.ok(err)
			}
			return string(o.Data) + " updated", nil
		})
		a.ok(err)
		require.Equal(t, []string{"2", "plain"}, given)
		a.expect("k", "plain updated")
	})
}

func TestAReadDoesNotWaitForItsOwnProcessesWrite(t *testing.T) {
	atEveryCall(t, func(t *testing.T, nth func(simfs.Call) bool) bool {
		a := lived(t)
		slow := func(c simfs.Call) bool { return (c.Op.Changes() || c.Op.Flushes()) && nth(c) }
		reached, finish := a.trap(slow).Run(func() error { return a.putBoth("2") })
		require.Equal(t, map[bool]string{true: "1", false: "2"}[reached], a.both())
		a.ok(finish())
		return reached
	})
}

func TestWritersThatArriveTogetherShareAFlush(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t)
		a.put("k", "value")
		finish := a.stopIn(a.storing("k", "first"), logFlush)
		flushes := 0
		a.proc.SetHook(func(c simfs.Call) error {
			if c.Op.Flushes() {
				flushes++
			}
			return nil
		})
		var all sync.WaitGroup
		errs := make([]error, 20)
		for i := range errs {
			all.Go(func() { errs[i] = a.storing(fmt.Sprint(i), "value")() })
		}
		synctest.Wait()
		a.ok(finish())
		all.Wait()
		a.ok(errors.Join(errs...))
		require.Equal(t, 1, flushes)
		require.Len(t, a.afterCut(0).keys(), 21)
	})
}

func TestChangesByHandShowWithinTwoSeconds(t *testing.T) {
	for name, c := range map[string]struct {
		disk     simfs.Options
		overflow bool
	}{"watched": {disk: ext4}, "events lost": {ext4, true}, "unwatched": {disk: exFAT}} {
		timeless(t, name, func(t *testing.T) {
			a := launch(t, simfs.New(c.disk), persist.Options{NoGC: true})
			path := a.Path(a.put("d/k", "first"))
			newer := versionPath(a.dir, "a/d/k", time.Now().Add(time.Hour))
			for _, step := range []struct {
				act  func() error
				want string
			}{
				{func() error { return nil }, "first"},
				{func() error { return writeByHand(path, "edits") }, "edits"},
				{func() error { return writeByHand(newer, "added") }, "added"},
				{func() error { return a.proc.Remove(newer) }, "edits"},
				{func() error { return a.proc.Rename(filepath.Dir(path), filepath.Dir(path)+"2") }, ""},
				{func() error { return a.proc.Rename(filepath.Dir(path)+"2", filepath.Dir(path)) }, "edits"},
				{func() error { return a.proc.Remove(path) }, ""},
			} {
				if c.overflow {
					a.disk.Overflow(func() { a.ok(step.act()) })
				} else {
					a.ok(step.act())
				}
				idle(2 * time.Second)
				a.expect("d/k", step.want)
				require.Equal(t, step.want != "", strings.Contains(fmt.Sprint(a.keys()), "d/k"))
			}
			require.Empty(t, a.reopened().keys())
		})
	}
}

func TestUpdateNoticesAnEditAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t)
		path := a.Path(a.put("k", "cached"))
		a.expect("k", "cached")
		a.ok(writeByHand(path, "before"))
		var given []string
		_, err := a.Update(background, "a", "k", func(o persist.Object) (any, error) {
			given = append(given, string(o.Data))
			if len(given) == 1 {
				a.ok(writeByHand(path, "during"))
			}
			return "updated", nil
		})
		a.ok(err)
		require.Equal(t, []string{"before", "during"}, given)
	})
}

func TestNamesThatAreNotOursStay(t *testing.T) {
	a := newApp(t)
	version := filepath.Base(a.Path(a.put("d/k", "value")))
	for _, name := range []string{"notes.txt", "k", version + "~", "." + version + ".swp", ".tmp-notes", strings.ToLower(version)} {
		a.ok(writeByHand(filepath.Join(a.dir, "a", "d", name), "foreign"))
	}
	a = a.reopened()
	require.Equal(t, []string{"d/k"}, a.keys())
	require.ErrorIs(t, a.Purge(background, "a", "d/k"), persist.ErrCopies)
	a.gc()
	require.Len(t, a.files().holding("foreign"), 6)
	require.Empty(t, a.files().holding("value"))
}

func TestNoProcessCollectsHistoryThatAnotherWants(t *testing.T) {
	a := newApp(t)
	keeper := launch(t, a.disk, persist.Options{Retention: map[string]persist.Retention{"a": {Versions: 2}}})
	for _, value := range []string{"1", "2", "3"} {
		keeper.put("k", "version "+value)
	}
	a.gc()
	require.Len(t, a.files().holding("version"), 2)

	// A copy of the bare files has no settings, so nobody can say what was wanted.
	adopted := attach(t, simfs.New(ext4))
	a.ok(vfs.MkdirAll(adopted.proc, filepath.Join(adopted.dir, "a"), vfs.Private))
	for _, name := range a.files().holding("version") {
		a.ok(writeByHand(filepath.Join(adopted.dir, name), a.files()[name]))
	}
	adopted = launch(t, adopted.disk, persist.Options{Clock: stoppedAt(time.Now().Add(time.Hour))})
	adopted.expect("k", "version 3")
	require.Zero(t, adopted.gc().Versions)
}
