package reliability

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
)

// The tests here restate what went wrong in similar software, each named with
// its public report. The crashes of bitsocial-cli#117 and flatfs#136 are among
// the scripts of TestPowerCuts.

// putNames stores each key's own name under it.
func (a *app) putNames(keys ...string) {
	for _, key := range keys {
		a.put(key, key)
	}
}

func (a *app) expectNames(keys ...string) {
	a.t.Helper()
	require.Equal(a.t, keys, a.get(keys...))
	require.Equal(a.t, slices.Sorted(slices.Values(keys)), a.keys())
}

// reopened returns a new process's view, which comes from the files alone.
func (a *app) reopened() *app {
	a.ok(a.Close())
	if a.disk == nil {
		return onHost(a.t, a.dir, persist.Options{})
	}
	return a.another()
}

// Seen in FileCache#13.
func TestKeysThatLookLikeAnothersFiles(t *testing.T) {
	a := onHost(t, t.TempDir(), persist.Options{})
	file := filepath.Base(a.Path(a.put("a", "a", persist.IfAbsent())))
	others := []string{"a.1", "a.json", "a.lock", "a.lock/x", file, file + "/x"}
	a.putNames(others...)
	a.del("a")
	require.Equal(t, 2, a.gc().Versions)
	a.reopened().expectNames(others...)
}

// Seen in unstorage#775.
func TestSeparatorsKeepKeysApart(t *testing.T) {
	keys := []string{"foo", "foo/bar", "foo:bar", `foo\bar`, "foo?x"}
	for range 2 {
		a := onHost(t, t.TempDir(), persist.Options{})
		a.putNames(keys...)
		a.reopened().expectNames(keys...)
		slices.Reverse(keys)
	}
}

// Seen in opendal#7684.
func TestNoNameLeadsOutside(t *testing.T) {
	a := newApp(t)
	a.proc.SetHook(func(c simfs.Call) error {
		if rest, inside := strings.CutPrefix(c.Path, crashtest.StoreDir+"/"); c.Op.Changes() && (!inside || slices.Contains(strings.Split(rest, "/"), "..")) {
			t.Errorf("%s is outside the store", c)
		}
		return nil
	})
	for _, name := range []string{"../x", "..", ".", "\x00", metaFolder, "../../x", "/x", "../" + metaFolder + "/head"} {
		v := a.put(name, name)
		a.expect(name, name)
		require.True(t, strings.HasPrefix(filepath.Clean(a.Path(v)), filepath.Join(a.dir, "a")+string(filepath.Separator)), a.Path(v))

		if v, err := a.Store(background, name, "k", name); err == nil {
			folder := filepath.Dir(a.Path(v))
			require.Equal(t, a.dir, filepath.Dir(folder))
			require.NotEqual(t, metaFolder, filepath.Base(folder))
		} else {
			require.ErrorIs(t, err, persist.ErrInvalidKey)
		}
		require.ErrorIs(t, a.storing("k", name, persist.Ext(name))(), persist.ErrInvalidKey)
	}
}

// Seen in storr#95.
func TestFoldingNeverGivesTwoKeysOneValue(t *testing.T) {
	a := launch(t, simfs.New(exFAT), persist.Options{})
	stored := []string{"foo", "FOO", "caf\u00e9", "cafe\u0301", "Help/a", "\u00e9/a"}
	a.putNames(stored...)
	for twin, first := range map[string]string{"help": "Help", "e\u0301": "\u00e9"} {
		err := a.storing(twin+"/a", "twin")()
		require.ErrorContains(t, err, twin)
		require.ErrorContains(t, err, first)
		a.expect(twin+"/a", "")
	}
	_, err := a.Store(background, "A", "foo", "twin")
	require.Error(t, err)
	_, err = a.Get(background, "A", "foo")
	require.ErrorIs(t, err, persist.ErrNotFound)

	a.del("FOO")
	a.gc()
	a.reopened().expectNames(slices.Delete(stored, 1, 2)...)
}

// Seen in go-maildir#21.
func TestEveryNameIsLegalOnWindows(t *testing.T) {
	illegal := regexp.MustCompile(`(?i)[<>:"\\|?*\x00-\x1f]|[. ]$|^(con|prn|aux|nul|com\d|lpt\d) *(\.|$)`)
	a, keys := newApp(t), []string{"a:b", "nul", "con", "x./y", "x /y", "COM1/lpt9", "aux.txt", `<>"\|?*`}
	for _, key := range keys {
		a.put(key, key, persist.IfAbsent())
	}
	for path := range a.files() {
		for name := range strings.SplitSeq(path, "/") {
			require.NotRegexp(t, illegal, name)
		}
	}
	a.reopened().expectNames(keys...)
}

// Seen in certmagic#303.
func TestDamagedValuesAreNamedAndTheRestStayReadable(t *testing.T) {
	a := newApp(t)
	var paths []string
	for i := range 100 {
		paths = append(paths, a.Path(a.put(fmt.Sprint(i), map[string]int{"n": i})))
	}
	a.ok(a.Close())
	a.ok(writeByHand(paths[7], "\xdf\xff\xff\xff\xff"))
	a.ok(writeByHand(paths[70], "\x00\x00\x00\x00"))

	a.DB = openAt(t, a.dir, persist.Options{})
	var named []string
	for i := range paths {
		o, err := a.Get(background, "a", fmt.Sprint(i))
		a.ok(err)
		var value map[string]int
		if damage, ok := errors.AsType[*persist.DamageError](o.Decode(&value)); ok {
			named = append(named, damage.Path)
		} else {
			require.Equal(t, map[string]int{"n": i}, value)
		}
	}
	require.Equal(t, []string{paths[7], paths[70]}, named)

	findings, err := persist.Check(background, a.dir, nil)
	a.ok(err)
	require.Len(t, findings, 2)
	require.Equal(t, named, []string{findings[0].Path, findings[1].Path})
}

// Seen in diskv#64.
func TestAStreamFinishesWithItsOwnVersion(t *testing.T) {
	a, old := onHost(t, t.TempDir(), persist.Options{NoGC: true}), sized("old", large)
	a.put("k", old.value())
	s, err := a.Open(background, "a", "k")
	a.ok(err)
	a.put("k", "new")
	require.Equal(t, 1, a.gc().Skipped)
	data, err := io.ReadAll(s)
	a.ok(errors.Join(err, s.Close()))
	require.Equal(t, old, labelOf(data))
	require.Equal(t, 1, a.gc().Versions)
}

// Seen in flatfs#69.
func TestGCClearsUpAfterTheDeadButNotThePaused(t *testing.T) {
	dead, value := newApp(t), sized("paused", large).value()
	paused, collector := dead.another(), dead.another()
	defer dead.stopIn(dead.storing("d/dead", sized("dead", large).value()), is(simfs.Sync))() //nolint:errcheck // it is killed
	finish := paused.stopIn(paused.storing("paused", value), is(simfs.Sync))
	dead.proc.Kill()

	require.Equal(t, 1, collector.gc().Leftovers)
	require.False(t, collector.files().has("a/d/"))
	paused.ok(finish())
	require.Equal(t, value, collector.get("paused")[0])
}

// Seen in lockgate#48.
func TestARemovedLockFileStillHasOneHolder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		late := newApp(t)
		other := late.another()
		other.put("k", "value", persist.IfAbsent())
		other.del("k")
		ctx, cancel := context.WithTimeout(background, 10*time.Second)
		defer cancel()
		finish := late.stopIn(func() error {
			_, err := late.Lock(ctx, "a", "k")
			return err
		}, on(simfs.TryLock, "k.lock"))

		other.gc()
		require.False(t, other.files().has("a/k"))
		lock, err := other.Lock(background, "a", "k")
		other.ok(err)
		require.ErrorIs(t, finish(), context.DeadlineExceeded)
		other.ok(lock.Unlock())
		require.False(t, other.files().has("a/k"))
	})
}

// Seen in madmail#143.
func TestAnothersWritesShowAtOnceWhateverTheFoldersTime(t *testing.T) {
	dir := t.TempDir()
	a, b := onHost(t, dir, persist.Options{}), onHost(t, dir, persist.Options{})
	folder := filepath.Dir(a.Path(a.put("k", "1")))
	require.Equal(t, []string{"1", ""}, a.get("k", "k2"))
	info, err := vfs.OS.Stat(folder)
	a.ok(err)
	b.put("k", "2")
	b.put("k2", "3")
	a.ok(os.Chtimes(folder, time.Time{}, time.Unix(0, info.ModTime)))
	require.Equal(t, []string{"2", "3"}, a.get("k", "k2"))
}

// Seen in diskcache#113.
func TestAReadOnlyCopyWithoutLockFilesIsRead(t *testing.T) {
	a := newApp(t)
	a.put("k", "value", persist.IfAbsent())
	a.ok(a.Close())
	all, err := readTree(a.dir)
	a.ok(err)
	for name := range all {
		if strings.HasSuffix(name, ".lock") {
			a.ok(a.proc.Remove(filepath.Join(a.dir, name)))
		}
	}
	a.disk.SetReadOnly(true)
	reader := attach(t, a.disk)
	reader.proc.SetHook(forbid(t, simfs.Op.Changes))
	reader.DB = openAt(t, reader.dir, persist.Options{ReadOnly: true})
	reader.expect("k", "value")
	latest, err := reader.FetchLatest(background, "a", "k")
	reader.ok(errors.Join(err, reader.Close()))
	require.Equal(t, "value", string(latest[0].Data))
}

// Seen in Termstory#429.
func TestAClockAt1970DoesNotLoseTheSecondValue(t *testing.T) {
	a := newApp(t)
	a.put("k", "first")
	a.ok(a.Close())
	a = launch(t, a.disk, persist.Options{Clock: stoppedAt(time.Unix(0, 0))})
	a.put("k", "second")
	require.Equal(t, 1, a.gc().Versions)
	a.reopened().expect("k", "second")
}

// Seen in cacache-rs#71.
func TestOneKeyWrittenOverAndOverStaysBounded(t *testing.T) {
	const perSecond = 250
	synctest.Test(t, func(t *testing.T) {
		a, writes := newApp(t), crashtest.Scale(16*perSecond, 100_000)
		for i := range writes {
			a.put("k", fmt.Sprint(i))
			time.Sleep(time.Second / perSecond)
			if i%perSecond == 0 {
				synctest.Wait()
				require.Less(t, len(a.files()), 7*perSecond)
			}
		}
		idle(10 * time.Second)
		require.Len(t, a.files(), 2, "the class's folder and one version")
		const perChange = 40 // bytes in the change log, which has a limit of its own
		require.Less(t, a.disk.Used(), int64(2<<20+perChange*writes))
		a.expect("k", fmt.Sprint(writes-1))
		a.proc.SetHook(forbid(t, func(simfs.Op) bool { return true }))
		a.expect("k", fmt.Sprint(writes-1))
		a.proc.SetHook(nil)
	})
}

// Seen in diskcache#220.
func TestCollectedKeysLeaveNoFilesOrFolders(t *testing.T) {
	a := newApp(t)
	a.put("stays", "value")
	before := a.files()
	var stores, deletes persist.Batch
	for i := range crashtest.Scale(1000, 10_000) {
		key := fmt.Sprintf("%d/%d/%d/k", i%7, i%97, i)
		stores.Store("a", key, "value", persist.IfAbsent())
		deletes.Delete("a", key)
	}
	for _, batch := range []*persist.Batch{&stores, &deletes} {
		_, err := a.Commit(background, batch)
		a.ok(err)
	}
	a.gc()
	require.Equal(t, before, a.files())
}

// Seen in cacache#110.
func TestWithoutLinksNoNameIsReplaced(t *testing.T) {
	for _, size := range []int{small, large} {
		a, now := attach(t, simfs.New(exFAT)), time.Now()
		a.DB = openAt(t, a.dir, persist.Options{Clock: stoppedAt(now)})
		finish := a.stopIn(a.storing("k", sized("ours", size).value()), on(simfs.SyncData, "log."))
		hand := attach(t, a.disk)
		a.ok(writeByHand(versionPath(hand.dir, "a/k", now), "theirs"))
		a.ok(finish())
		require.Len(t, a.files().holding("theirs"), 1)
		a.put("k", "next")
		a.expect("k", "next")
	}
}
