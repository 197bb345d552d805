package persist_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/backup"
	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
)

// followed is a store and the folder of its continuous backup, on two simulated disks and a clock
// that moves only when the test waits.
type followed struct {
	*persist.DB
	t           *testing.T
	box, vault  *simfs.Process
	vaultDisk   *simfs.Disk
	dir, folder string
	started     time.Time
	offset      atomic.Int64 // of the clock
	restores    int

	mu  sync.Mutex
	log strings.Builder
}

// withFollowed runs a test with followers that watch the store, and then with ones that take it for large.
func withFollowed(t *testing.T, test func(*testing.T, *followed)) {
	runFollowed(t, test)
	defer func(limit int) { backup.MaxWatchedFiles = limit }(backup.MaxWatchedFiles)
	backup.MaxWatchedFiles = -1
	runFollowed(t, test)
}

func runFollowed(t *testing.T, test func(*testing.T, *followed)) {
	synctest.Test(t, func(t *testing.T) {
		f := &followed{t: t, box: simfs.New(simfs.Options{}).Start(nil), vaultDisk: simfs.New(simfs.Options{}), started: time.Now()}
		f.vault = f.vaultDisk.Start(nil)
		t.Cleanup(f.box.Exit)
		t.Cleanup(f.vault.Exit)
		f.dir, f.folder = f.box.Path("store"), f.vault.Path("backup")
		f.DB = f.open(f.dir, false)
		test(t, f)
	})
}

func (f *followed) now() time.Time {
	return epoch.Add(time.Since(f.started) + time.Duration(f.offset.Load()))
}

func (f *followed) open(dir string, readOnly bool) *persist.DB {
	return open(f.t, dir, persist.Options{ReadOnly: readOnly, Clock: f.now, Logger: slog.New(slog.NewTextHandler(f, nil))})
}

func (f *followed) Write(p []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.log.Write(p)
}

// logged returns what has been logged since the last call.
func (f *followed) logged() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	defer f.log.Reset()
	return f.log.String()
}

// follow starts a follower with a handle of its own.
func (f *followed) follow(opts persist.FollowOptions) (stop func() error) {
	db := f.open(f.dir, true)
	ctx, cancel := context.WithCancel(f.t.Context())
	ended := make(chan error, 1)
	go func() { ended <- db.FollowBackup(ctx, f.folder, &opts) }()
	synctest.Wait()
	stop = sync.OnceValue(func() error {
		cancel()
		return errors.Join(<-ended, db.Close())
	})
	f.t.Cleanup(func() { _ = stop() })
	return stop
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// write stores a value, and waits for the next increment.
func (f *followed) write(key, value string) time.Time {
	pass(time.Millisecond)
	put(f.t, f.DB, key, value)
	pass(time.Second)
	return f.now()
}

func (f *followed) restore(at time.Time) (string, error) {
	f.restores++
	dir := f.box.Path(fmt.Sprint("restored", f.restores))
	return dir, errorOf(persist.RestoreFrom(f.t.Context(), persist.BackupSource{Path: f.folder, At: at}, dir, nil))
}

// holds requires the keys of a restored state, each as "key=value".
func (f *followed) holds(at time.Time, want ...string) (dir string) {
	f.t.Helper()
	dir, err := f.restore(at)
	require.NoError(f.t, err)
	db := f.open(dir, true)
	objects, err := db.FetchPrefix(f.t.Context(), "c", "")
	require.NoError(f.t, errors.Join(err, db.Close()))
	var got []string
	for _, o := range objects {
		got = append(got, o.Key+"="+o.String())
	}
	require.Equal(f.t, want, got)
	return dir
}

func (f *followed) archives(suffix string) (paths []string) {
	require.NoError(f.t, f.vault.List(f.folder, func(name string, _ vfs.Kind) {
		if strings.HasSuffix(name, suffix) {
			paths = append(paths, vfs.Join(f.folder, name))
		}
	}))
	slices.Sort(paths)
	return paths
}

func overwrite(t *testing.T, path string, at int64, text string) {
	fsys := vfs.At(path)
	require.NoError(t, vfs.Touch(fsys, path, vfs.Private))
	file, err := fsys.OpenRW(path)
	require.NoError(t, err)
	require.NoError(t, errors.Join(errorOf(file.WriteAt([]byte(text), at)), file.Close()))
}

var latest time.Time

func TestAFollowerIsASecondBehindAndWritesNothingWhileIdle(t *testing.T) {
	withFollowed(t, func(t *testing.T, f *followed) {
		var upTo atomic.Pointer[time.Time]
		stop := f.follow(persist.FollowOptions{Report: func(at time.Time, _ error) { upTo.Store(&at) }})
		first, second := f.write("a", "1"), f.write("a", "2")
		require.NoError(t, errorOf(f.Rename(t.Context(), "c", "a", "d/b")))
		pass(time.Second)
		f.holds(latest, "d/b=2")
		f.holds(first, "a=1")
		f.holds(second, "a=2")
		f.holds(f.now().Add(time.Hour), "d/b=2")
		require.ErrorIs(t, errorOf(f.restore(epoch.Add(-time.Second))), persist.ErrNotFound)

		pass(20 * time.Second)
		archives := f.archives(".tar")
		pass(time.Minute)
		assert.Equal(t, archives, f.archives(".tar"))
		assert.WithinDuration(t, f.now(), *upTo.Load(), time.Second)

		put(t, f.DB, "last", "3")
		require.NoError(t, stop())
		f.holds(latest, "d/b=2", "last=3")
		assert.Empty(t, f.logged())
	})
}

func TestAFollowerKeepsHistoryAndFindsChangesByHandAndPurges(t *testing.T) {
	for _, running := range []bool{true, false} {
		withFollowed(t, func(t *testing.T, f *followed) {
			require.NoError(t, f.SetRetention(t.Context(), "c", persist.Retention{All: true}))
			stop := f.follow(persist.FollowOptions{})
			old, edited, removed, secret := put(t, f.DB, "k", "1"), put(t, f.DB, "edited", "1"), put(t, f.DB, "removed", "1"), put(t, f.DB, "secret", "1")
			put(t, f.DB, "k", "2")
			pass(10 * time.Second)
			if !running {
				require.NoError(t, stop())
			}
			overwrite(t, f.Path(old), 0, "0")
			overwrite(t, f.Path(edited), 0, "2")
			overwrite(t, f.box.Path("store/c/notes"), 0, "mine")
			require.NoError(t, f.box.Remove(f.Path(removed)))
			require.NoError(t, f.Purge(t.Context(), "c", "secret"))
			require.NoError(t, f.SetRetention(t.Context(), "c", persist.Retention{Versions: 7}))
			if !running {
				f.follow(persist.FollowOptions{})
			}
			pass(3 * time.Second)

			dir := f.holds(latest, "edited=2", "k=2")
			restored := f.open(dir, true)
			then, err := restored.GetAt(t.Context(), "c", "k", old.Time)
			require.NoError(t, err)
			assert.Equal(t, "0", then.String())
			require.ErrorIs(t, errorOf(restored.Stat(t.Context(), secret)), persist.ErrCollected)
			notes, err := vfs.ReadFile(f.box, vfs.Join(vfs.Join(dir, "c"), "notes"))
			require.NoError(t, err)
			assert.Equal(t, "mine", string(notes))
			kept, err := restored.Retention("c")
			require.NoError(t, err)
			assert.Equal(t, 7, kept.Versions)
			assert.Len(t, f.archives(".base.tar"), 1)
		})
	}
}

func TestAFollowerGoesOnAfterTheStoreIsRestored(t *testing.T) {
	withFollowed(t, func(t *testing.T, f *followed) {
		stop := f.follow(persist.FollowOptions{})
		then := f.write("a", "1")
		f.write("lost", "1")
		reused := put(t, f.DB, "b", "1")
		pass(time.Second)
		before := f.now()

		dir := f.holds(then, "a=1")
		require.NoError(t, f.Close())
		require.NoError(t, f.box.Rename(f.dir, f.box.Path("old")))
		require.NoError(t, f.box.Rename(dir, f.dir))
		pass(time.Second)
		require.ErrorIs(t, stop(), persist.ErrMustReopen)

		// Another value gets the very name, size and time of one that is archived.
		f.DB = open(t, f.dir, persist.Options{Clock: func() time.Time { return reused.Time }})
		require.Equal(t, reused, put(t, f.DB, "b", "2"))
		f.follow(persist.FollowOptions{})
		f.holds(latest, "a=1", "b=2")
		f.write("c", "3")
		f.holds(latest, "a=1", "b=2", "c=3")
		f.holds(before, "a=1", "b=1", "lost=1")
	})
}

func TestAFolderHasOneStoreAndOneFollower(t *testing.T) {
	withFollowed(t, func(t *testing.T, f *followed) {
		stop := f.follow(persist.FollowOptions{})
		f.write("a", "1")
		require.ErrorContains(t, catchUp(t, f.DB, f.folder), "another backup is writing")
		require.NoError(t, stop())
		archives := f.archives("")

		require.ErrorContains(t, catchUp(t, f.open(f.box.Path("other"), false), f.folder), "another store")
		clone := f.open(f.holds(latest, "a=1"), false)
		require.ErrorContains(t, catchUp(t, clone, f.folder), "is a copy of that")
		require.ErrorContains(t, catchUp(t, f.DB, f.box.Path("other")), "holds other files")
		require.ErrorContains(t, catchUp(t, f.DB, f.box.Path("store/c/backup")), "lies in the store")

		require.NoError(t, f.Close())
		require.NoError(t, vfs.RemoveTree(f.box, f.dir))
		require.ErrorContains(t, catchUp(t, f.open(f.dir, false), f.folder), "another store")
		require.Equal(t, archives, f.archives(""))
		require.NoError(t, catchUp(t, clone, f.folder), "the original is gone")
	})
}

func TestAFollowerSaysThatItIsBehindAndCatchesUp(t *testing.T) {
	withFollowed(t, func(t *testing.T, f *followed) {
		var reported atomic.Pointer[error]
		f.follow(persist.FollowOptions{Report: func(_ time.Time, err error) { reported.Store(&err) }})
		f.write("a", "1")
		f.vaultDisk.SetCapacity(f.vaultDisk.Used())
		f.write("a", "2")
		f.write("b", "2")
		pass(150 * time.Second)
		assert.True(t, vfs.IsFull(*reported.Load()))
		assert.Equal(t, 3, strings.Count(f.logged(), "the backup is behind"))
		f.holds(latest, "a=1")

		f.vaultDisk.SetCapacity(0)
		pass(time.Second)
		f.holds(latest, "a=2", "b=2")
		assert.Contains(t, f.logged(), "caught up again")

		hanging := make(chan struct{})
		f.vault.SetHook(func(c simfs.Call) error {
			if c.Op.Flushes() {
				<-hanging
			}
			return nil
		})
		f.write("a", "3")
		pass(time.Minute)
		assert.Contains(t, f.logged(), "still at work")
		close(hanging)
		pass(time.Second)
		f.holds(latest, "a=3", "b=2")
	})
}

func TestAMissingOrDamagedArchiveIsNamedAndAFollowerGetsPastIt(t *testing.T) {
	for name, spoil := range map[string]func(*followed, string){
		"missing": func(f *followed, path string) { require.NoError(t, f.vault.Remove(path)) },
		"changed": func(_ *followed, path string) { overwrite(t, path, 3000, "?") },
		"cut off": func(f *followed, path string) {
			data, err := vfs.ReadFile(f.vault, path)
			require.NoError(t, errors.Join(err, vfs.ReplaceFile(f.vault, path, data[:len(data)-1024], vfs.Private)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			withFollowed(t, func(t *testing.T, f *followed) {
				stop := f.follow(persist.FollowOptions{})
				before, during := f.write("a", "1"), f.write("b", "2")
				f.write("c", "3")
				require.NoError(t, stop())
				spoilt := f.archives(".increment.tar")[1]
				spoil(f, spoilt)

				err := errorOf(f.restore(latest))
				require.ErrorIs(t, err, persist.ErrDamaged)
				require.ErrorContains(t, err, strings.TrimSuffix(spoilt[len(f.folder)+1:], "increment.tar"))
				require.ErrorIs(t, errorOf(f.restore(during)), persist.ErrDamaged)
				if name != "missing" {
					f.holds(before, "a=1")
				}
				f.follow(persist.FollowOptions{})
				assert.Contains(t, f.logged(), "starts a new chain")
				f.holds(latest, "a=1", "b=2", "c=3")
			})
		})
	}
}

func TestARunningFollowerNoticesThatArchivesAreRemoved(t *testing.T) {
	withFollowed(t, func(t *testing.T, f *followed) {
		stop := f.follow(persist.FollowOptions{})
		f.write("a", "1")
		for _, suffix := range []string{".increment.tar", ".base.tar"} {
			require.NoError(t, f.vault.Remove(f.archives(suffix)[0]))
			pass(3 * time.Second)
			assert.Contains(t, f.logged(), "lost an archive")
			f.holds(latest, "a=1")
		}
		require.NoError(t, vfs.RemoveTree(f.vault, f.folder))
		pass(time.Second)
		require.ErrorContains(t, stop(), "emptied, replaced or unmounted")
	})
}

func TestOldChainsArePrunedWhateverTheClockSays(t *testing.T) {
	withFollowed(t, func(t *testing.T, f *followed) {
		const keep = 20 * time.Second
		opts := persist.FollowOptions{Keep: keep}
		stop := f.follow(opts)
		contents := map[string]string{}
		var times []time.Time
		for i := range 100 {
			offset := map[int]time.Duration{85: 87600 * time.Hour, 86: 87600 * time.Hour, 92: -time.Duration(epoch.UnixNano())}[i]
			f.offset.Store(int64(offset))
			times = append(times, f.write("k", fmt.Sprint(i)))
			if i%30 == 29 {
				require.NoError(t, stop())
				stop = f.follow(opts)
			}
			for _, path := range f.archives(".tar") {
				data, err := vfs.ReadFile(f.vault, path)
				require.NoError(t, err)
				require.True(t, contents[path] == "" || contents[path] == string(data), "%s has changed", path)
				contents[path] = string(data)
			}
		}
		for _, i := range []int{81, 84, 85, 88, 91, 95, 99} {
			f.holds(times[i], fmt.Sprint("k=", i))
		}
		require.ErrorIs(t, errorOf(f.restore(times[50])), persist.ErrNotFound)
		assert.LessOrEqual(t, len(f.archives(".base.tar")), 3)
		assert.NotContains(t, f.logged(), "backup")
	})
}
