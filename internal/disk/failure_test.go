package disk

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

func TestADeadWriterIsToldFromALiveOne(t *testing.T) {
	x := newFixture(t)
	other := join(t, x.sim)
	temp := other.TempName()
	for _, dead := range []bool{false, true} {
		if dead {
			other.process.Kill()
		}
		live, _, err := x.Writers()
		require.NoError(t, err)
		orphaned, err := x.Orphaned(temp)
		require.NoError(t, err)
		removed, err := x.RemoveDeadWriters()
		require.NoError(t, err)
		assert.Equal(t, []bool{dead, dead, dead}, []bool{live == 0, orphaned, removed})
	}
	_, dead, err := x.Writers()
	require.NoError(t, err)
	assert.Empty(t, dead)
	require.NoError(t, x.CheckJoined())
}

func TestAFailedDirChangesNothing(t *testing.T) {
	x := newFixture(t)
	other := join(t, x.sim)
	path, fresh := x.Path(x.place("k")), x.In(class, "fresh")
	f, err := x.FS.OpenRW(path)
	require.NoError(t, err)
	require.ErrorIs(t, x.Fail("the first reason"), ErrMustReopen)
	require.ErrorContains(t, x.Fail("another"), "the first reason")

	errorOf := func(_ any, err error) error { return err }
	for name, err := range map[string]error{
		"OpenRW":         errorOf(x.FS.OpenRW(path)),
		"Create":         errorOf(x.FS.Create(fresh, x.Perm)),
		"CreateNameless": errorOf(x.FS.CreateNameless(x.Root, x.Perm)),
		"Link":           x.FS.Link(path, fresh),
		"Rename":         x.FS.Rename(path, fresh),
		"Replace":        x.FS.Replace(path, fresh),
		"Remove":         x.FS.Remove(path),
		"SetModTime":     x.FS.SetModTime(path, time.Unix(1, 0)),
		"Mkdir":          x.FS.Mkdir(fresh, x.Perm),
		"RemoveDir":      x.FS.RemoveDir(x.FolderPath(class)),
		"File.WriteAt":   errorOf(f.WriteAt([]byte("x"), 0)),
		"File.Zero":      errorOf(f.Zero(0, 1)),
		"File.Truncate":  f.Truncate(0),
		"File.Link":      f.Link(fresh),
	} {
		require.ErrorIs(t, err, ErrMustReopen, name)
	}
	x.NoteSettingsChange()
	assert.Zero(t, other.SettingsChanges(), "the page is not shared")
	assert.Equal(t, "value", other.read(other.Path(version("k"))))
	live, _, err := other.Writers()
	require.NoError(t, err)
	assert.Zero(t, live)
}

func TestAStoreThatWasMovedOrReplacedIsNotEmpty(t *testing.T) {
	for _, replaced := range []bool{false, true} {
		x := newFixture(t)
		x.place("k")
		require.NoError(t, x.process.Rename(x.Root, x.process.Path("moved")))
		if replaced {
			join(t, x.sim)
		}
		require.ErrorIs(t, x.List(class, func(Entry) {}), ErrMustReopen)
	}
}

func TestAWriterWithoutItsFileFails(t *testing.T) {
	x := newFixture(t)
	require.NoError(t, vfs.RemoveTree(x.FS, x.Meta(writersFolder)))
	require.ErrorIs(t, x.CheckJoined(), ErrMustReopen)
}

func TestAClassThatIsADanglingLinkIsNotAbsent(t *testing.T) {
	d := At(t.TempDir())
	_, err := d.FS.Open(d.Path(version("k")))
	require.ErrorIs(t, err, fs.ErrNotExist)

	if err := os.Symlink(filepath.Join(t.TempDir(), "unmounted"), d.FolderPath(class)); err != nil {
		t.Skip("cannot make a symbolic link:", err)
	}
	_, err = d.FS.Open(d.Path(version("k")))
	require.ErrorIs(t, err, ErrUnreachable)
	require.NotErrorIs(t, err, fs.ErrNotExist)
	require.ErrorIs(t, d.List(class, func(Entry) {}), ErrUnreachable)
}

func TestUnfitFileSystemsAreRefused(t *testing.T) {
	require.NoError(t, newFixture(t).CheckLocks())
	x := start(t, simfs.New(simfs.Options{NoLocks: true, System: vfs.System{Network: "NFS"}}))
	require.NoError(t, vfs.MkdirAll(x.FS, x.MetaPath(), x.Perm))
	require.ErrorContains(t, x.CheckLocks(), "exclude nobody")
	require.ErrorContains(t, x.CheckSystem(x.Root), "NFS")
}
