package reliability

import (
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/gc"
	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/persist"
)

// openAt opens a store until the test ends.
func openAt(t *testing.T, dir string, opts persist.Options) *persist.DB {
	t.Helper()
	if opts.Logger == nil {
		opts.Logger = quiet
	}
	db, err := persist.Open(dir, &opts)
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() }) // its process may have been killed
	return db
}

// app is a simulated process with an open store, for tests that go step by step.
// Its methods must succeed, and use the class "a".
type app struct {
	*persist.DB
	t    *testing.T
	disk *simfs.Disk
	proc *simfs.Process
	dir  string
}

// attach starts a process that has not opened the store.
func attach(t *testing.T, disk *simfs.Disk) *app {
	proc := disk.Start(nil)
	t.Cleanup(proc.Exit)
	return &app{t: t, disk: disk, proc: proc, dir: proc.Path(crashtest.StoreDir)}
}

func launch(t *testing.T, disk *simfs.Disk, opts persist.Options) *app {
	t.Helper()
	a := attach(t, disk)
	a.DB = openAt(t, a.dir, opts)
	return a
}

func newApp(t *testing.T) *app { return launch(t, simfs.New(ext4), persist.Options{}) }

// onHost is an app on the real file system, with no simulated disk or process.
func onHost(t *testing.T, dir string, opts persist.Options) *app {
	return &app{DB: openAt(t, dir, opts), t: t, dir: dir}
}

// another launches a second process on the same disk.
func (a *app) another() *app { return launch(a.t, a.disk, persist.Options{}) }

// afterCut launches a process on what a power cut leaves.
func (a *app) afterCut(seed uint64) *app { return launch(a.t, a.disk.Cut(seed), persist.Options{}) }

// trap stops the process at the first call that matches.
func (a *app) trap(match func(simfs.Call) bool) *crashtest.Trap {
	trap := crashtest.NewTrap(match)
	a.proc.SetHook(trap.Hook)
	a.t.Cleanup(trap.Release)
	return trap
}

// stopIn starts op, and returns once it has been stopped at a call that matches.
func (a *app) stopIn(op func() error, match func(simfs.Call) bool) (finish func() error) {
	a.t.Helper()
	sprung, finish := a.trap(match).Run(op)
	if !sprung {
		a.t.Fatalf("the call was never made; the operation gave %v", finish())
	}
	return finish
}

// storing returns a store as an operation to be stopped.
func (a *app) storing(key, value string, opts ...persist.WriteOption) func() error {
	return func() error {
		_, err := a.Store(background, "a", key, value, opts...)
		return err
	}
}

func (a *app) ok(err error) {
	a.t.Helper()
	require.NoError(a.t, err)
}

func (a *app) put(key string, value any, opts ...persist.WriteOption) persist.Version {
	a.t.Helper()
	v, err := a.Store(background, "a", key, value, opts...)
	a.ok(err)
	return v
}

func (a *app) del(key string) persist.Version {
	a.t.Helper()
	v, err := a.Delete(background, "a", key)
	a.ok(err)
	return v
}

func (a *app) gc() gc.Report {
	a.t.Helper()
	report, err := a.GC(background)
	a.ok(err)
	return report
}

// get returns the values of keys, with "" for an absent one.
func (a *app) get(keys ...string) (values []string) {
	a.t.Helper()
	objects, err := a.Fetch(background, "a", keys...)
	a.ok(err)
	for _, o := range objects {
		values = append(values, string(o.Data))
	}
	return values
}

func (a *app) expect(key, want string) {
	a.t.Helper()
	require.Equal(a.t, want, a.get(key)[0], "the value of %q", key)
}

func (a *app) keys() (keys []string) {
	a.t.Helper()
	for v, err := range a.Search(background, persist.Query{Class: "a"}) {
		a.ok(err)
		keys = append(keys, v.Key)
	}
	return keys
}

// files returns all but the store's own folder.
func (a *app) files() tree {
	a.t.Helper()
	files, err := readTree(a.dir, metaFolder)
	a.ok(err)
	return files
}

// on matches the calls of one kind whose path has some text in it.
func on(op simfs.Op, text string) func(simfs.Call) bool {
	return func(c simfs.Call) bool { return c.Op == op && strings.Contains(c.Path, text) }
}

func is(op simfs.Op) func(simfs.Call) bool { return on(op, "") }

// forbid fails the test at certain calls.
func forbid(t *testing.T, banned func(simfs.Op) bool) simfs.Hook {
	return func(c simfs.Call) error {
		if banned(c.Op) {
			t.Errorf("unwanted call: %s", c)
		}
		return nil
	}
}

// failing fails the calls that match with EIO.
func failing(match func(simfs.Call) bool) simfs.Hook {
	return func(c simfs.Call) error {
		if match(c) {
			return syscall.EIO
		}
		return nil
	}
}

// timeless runs a test on a clock of its own, which moves only when it waits.
func timeless(t *testing.T, name string, test func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}
