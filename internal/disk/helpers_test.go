package disk

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// fixture is one process's Dir on a simulated disk.
type fixture struct {
	*Dir
	t       *testing.T
	sim     *simfs.Disk
	process *simfs.Process
}

// start returns a process that has not touched the disk yet.
func start(t *testing.T, sim *simfs.Disk) *fixture {
	p := sim.Start(nil)
	t.Cleanup(p.Exit)
	return &fixture{At(p.Path("store")), t, sim, p}
}

// join returns a process that has the store open for writing.
func join(t *testing.T, sim *simfs.Disk) *fixture {
	t.Helper()
	x := start(t, sim)
	require.NoError(t, vfs.MkdirAll(x.FS, x.MetaPath(), x.Perm))
	require.NoError(t, x.MakePage())
	require.NoError(t, x.MapPage(true))
	require.NoError(t, x.Join())
	return x
}

func newFixture(t *testing.T) *fixture { return join(t, simfs.New(simfs.Options{})) }

// onEachDisk runs a test with and without O_TMPFILE and hard links.
func onEachDisk(t *testing.T, test func(*testing.T, *fixture)) {
	for name, opts := range map[string]simfs.Options{"ext4": {}, "exFAT": {NoNameless: true, NoLinks: true, NoSyncAll: true}} {
		t.Run(name, func(t *testing.T) { test(t, join(t, simfs.New(opts))) })
	}
}

var class = Folder{Class: "c"}

func version(name string) Version {
	return Version{Key: Key{"c", name}, Time: 1798900565123456789, Ext: "txt"}
}

func (x *fixture) place(name string) Version {
	x.t.Helper()
	require.NoError(x.t, x.Place(version(name), []byte("value")))
	return version(name)
}

func (x *fixture) read(path string) string {
	x.t.Helper()
	content, err := vfs.ReadFile(x.FS, path)
	require.NoError(x.t, err)
	return string(content)
}

func (x *fixture) roles(f Folder) (roles []Role) {
	x.t.Helper()
	require.NoError(x.t, x.List(f, func(e Entry) { roles = append(roles, e.Role) }))
	slices.Sort(roles)
	return slices.DeleteFunc(roles, func(r Role) bool { return r == SettingsFile })
}

func (x *fixture) fail(op simfs.Op, err error) {
	x.process.SetHook(func(c simfs.Call) error {
		if c.Op == op {
			return err
		}
		return nil
	})
}
