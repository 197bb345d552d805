//go:build unix

package reliability

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
)

func init() {
	roles["few descriptors"] = workWithFewDescriptors
	roles["service"] = serve
	roles["locked out"] = writeWhileLockedOut
	roles["lock holder"] = holdLock
	roles["bystander"] = standBy
}

func runChild(t *testing.T, role string, args ...string) {
	child, err := crashtest.Spawn(role, args...)
	require.NoError(t, err)
	require.NoError(t, child.Stop())
}

func TestEverythingWorksWith64Descriptors(t *testing.T) { runChild(t, "few descriptors", t.TempDir()) }

func workWithFewDescriptors(_ context.Context, args []string) error {
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 64, Max: 64}); err != nil {
		return err
	}
	db, err := persist.Open(args[0], nil)
	if err != nil {
		return err
	}
	var wide write
	var all sync.WaitGroup
	errs := make([]error, 200)
	for i := range errs {
		key := id(fmt.Sprint("a/", i, "/k"))
		wide = append(wide, by(create, key+"2", "wide", small), move(key+"1", key+"3"))
		all.Go(func() {
			for _, c := range []change{by(create, key, "v", large), by(update, key, "u", small), move(key, key+"1")} {
				errs[i] = errors.Join(errs[i], write{c}.perform(background, db))
			}
		})
	}
	all.Wait()
	errs = append(errs, wide.perform(background, db))
	s, err := readState(db, "a")
	if err == nil && len(s) != len(wide) {
		err = fmt.Errorf("%d keys were read, not %d", len(s), len(wide))
	}
	_, gcErr := db.GC(background)
	return errors.Join(append(errs, err, gcErr, db.Close())...)
}

func TestNothingOutlivesClose(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("descriptors and mappings are counted through /proc")
	}
	dir := t.TempDir()
	descriptors := func() int {
		open, err := os.ReadDir("/proc/self/fd")
		require.NoError(t, err)
		return len(open)
	}
	before, running := descriptors(), goleak.IgnoreCurrent()

	a := onHost(t, dir, persist.Options{})
	a.put("k", "value")
	reader := onHost(t, dir, persist.Options{ReadOnly: true})
	_, err := reader.Open(background, "a", "k")
	a.ok(err)
	_, err = a.Lock(background, "a", "k")
	a.ok(err)
	heard, waits := make(chan struct{}), make(chan error)
	changes := a.Watch(background, "a", "", persist.Version{})
	go func() {
		for _, err := range changes {
			if err != nil {
				waits <- err
			} else {
				heard <- struct{}{}
			}
		}
	}()
	a.put("j", "value")
	<-heard
	go func() { waits <- a.storing("k", "waits for the lock", persist.IfAbsent())() }()
	require.Greater(t, descriptors(), before)

	a.ok(errors.Join(a.Close(), reader.Close()))
	require.ErrorIs(t, <-waits, persist.ErrClosed)
	require.ErrorIs(t, <-waits, persist.ErrClosed)
	goleak.VerifyNone(t, running)
	require.LessOrEqual(t, descriptors(), before)
	mappings, err := os.ReadFile("/proc/self/maps")
	a.ok(err)
	require.NotContains(t, string(mappings), dir)
}

func TestAFolderRemovedUnderANewFileCountsAsMissing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "d")
	ctx, stop := context.WithCancel(background)
	var pruner sync.WaitGroup
	defer pruner.Wait()
	defer stop()
	pruner.Go(func() {
		for ctx.Err() == nil {
			_ = os.Remove(dir) // it is often gone already
		}
	})
	for range 2000 {
		require.NoError(t, vfs.Ignore(os.Mkdir(dir, 0o700), fs.ErrExist))
		f, err := vfs.OS.CreateNameless(dir, vfs.Private)
		if err == nil {
			err = f.Close()
		}
		require.NoError(t, vfs.Ignore(vfs.Ignore(err, errors.ErrUnsupported), fs.ErrNotExist))
	}
}

// Seen in caddy#4448.
func TestAKilledLockHolderBlocksNobodyThoughItsChildLives(t *testing.T) {
	dir, alive := t.TempDir(), filepath.Join(t.TempDir(), "alive")
	require.NoError(t, os.WriteFile(alive, nil, 0o600))
	holder, err := crashtest.Spawn("lock holder", dir, alive)
	require.NoError(t, err)
	require.NoError(t, holder.AwaitReady())
	a := onHost(t, dir, persist.Options{})
	brief, cancel := context.WithTimeout(background, 20*time.Millisecond)
	defer cancel()
	_, err = a.Lock(brief, "a", "k")
	require.ErrorIs(t, err, context.DeadlineExceeded)

	a.ok(holder.Kill())
	a.ok(crashtest.Guard(a.storing("k", "mine", persist.IfAbsent())))
}

func holdLock(ctx context.Context, args []string) error {
	db, err := persist.Open(args[0], nil)
	if err == nil {
		_, err = db.Lock(ctx, "a", "k")
	}
	if err != nil {
		return err
	}
	child, err := crashtest.Spawn("bystander", args[1])
	if err != nil {
		return err
	}
	if err := child.AwaitReady(); err != nil {
		return err
	}
	crashtest.Ready()
	<-ctx.Done()
	return db.Close()
}

// standBy outlives its parent, for as long as a file exists.
func standBy(_ context.Context, args []string) error {
	crashtest.Ready()
	for began := time.Now(); time.Since(began) < 2*crashtest.Patience; time.Sleep(10 * time.Millisecond) {
		if _, err := os.Stat(args[0]); errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return nil
}

const serviceUser = 54321

// serviceDir returns a folder for a child that calls openAsService.
func serviceDir(t *testing.T) string {
	dir := t.TempDir()
	if os.Geteuid() != 0 {
		return dir
	}
	require.NoError(t, os.Chmod(filepath.Dir(dir), 0o711))
	if err := os.Chown(dir, serviceUser, serviceUser); err != nil {
		t.Skip("there is no other user to act as:", err)
	}
	return dir
}

// openAsService first gives up root, if the process has it.
func openAsService(dir string) (*persist.DB, error) {
	if os.Geteuid() == 0 {
		if err := errors.Join(syscall.Setgid(serviceUser), syscall.Setuid(serviceUser)); err != nil {
			return nil, err
		}
	}
	return persist.Open(dir, nil)
}

// Seen in cacache#163.
func TestRootsWritesLeaveAServiceItsStore(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	dir := serviceDir(t)
	cron := onHost(t, dir, persist.Options{NoGC: true})
	for _, size := range []int{small, large} {
		cron.ok(write{by(update, "a/d/k", "root", size)}.perform(background, cron.DB))
	}
	cron.ok(cron.SetRetention(background, "b", persist.Retention{All: true}))
	runChild(t, "service", dir)
	require.Empty(t, cron.files().holding("*"), "the service's GC has left root's versions")
	cron.ok(cron.Close())
	cron.ok(filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		require.NoError(t, err)
		info, err := entry.Info()
		require.NoError(t, err)
		require.EqualValues(t, serviceUser, info.Sys().(*syscall.Stat_t).Uid, path)
		return nil
	}))
	runChild(t, "service", dir)
}

func serve(_ context.Context, args []string) error {
	db, err := openAsService(args[0])
	if err != nil {
		return err
	}
	_, err = db.Update(background, "a", "d/k", func(o persist.Object) (any, error) {
		if !o.Exists() {
			return nil, persist.ErrNotFound
		}
		return "service", nil
	})
	_, gcErr := db.GC(background)
	return errors.Join(err, gcErr, db.Close())
}

func TestAFolderMadeUnwritableAmidWritesFailsOnlyItsOwn(t *testing.T) {
	runChild(t, "locked out", serviceDir(t))
}

func writeWhileLockedOut(_ context.Context, args []string) error {
	db, err := openAsService(args[0])
	if err != nil {
		return err
	}
	store := func(class string) error {
		_, err := db.Store(background, class, "", "value")
		return err
	}
	folder := filepath.Join(args[0], "a")
	err = errors.Join(store("a"), store("a"), store("a"), os.Chmod(folder, 0o500))
	if refusal := store("a"); !errors.Is(refusal, fs.ErrPermission) || errors.Is(refusal, persist.ErrUnknownOutcome) {
		err = errors.Join(err, errors.New("the write was not plainly refused"), refusal)
	}
	return errors.Join(err, store("b"), os.Chmod(folder, 0o700), db.Close())
}
