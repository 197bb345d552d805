package vfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// newFile makes a file with some content in a folder, and returns its path.
func newFile(t *testing.T, dir, name, content string) string {
	t.Helper()
	require.NoError(t, os.WriteFile(Join(dir, name), []byte(content), 0o600))
	return Join(dir, name)
}

func openRW(t *testing.T, path string) File {
	t.Helper()
	f, err := OS.OpenRW(path)
	require.NoError(t, err)
	t.Cleanup(func() { _ = f.Close() }) // the test may have closed it
	return f
}

func contentOf(t *testing.T, path string) string {
	t.Helper()
	content, err := ReadFile(OS, path)
	require.NoError(t, err)
	return string(content)
}

func errorOf(_ any, err error) error { return err }

func TestAMissingPathIsNamedInTheError(t *testing.T) {
	path := Join(t.TempDir(), "missing")
	for name, err := range map[string]error{
		"Open": errorOf(OS.Open(path)), "OpenRW": errorOf(OS.OpenRW(path)), "Create": errorOf(OS.Create(Join(path, "f"), Private)),
		"Stat": errorOf(OS.Stat(path)), "Lstat": errorOf(OS.Lstat(path)), "List": OS.List(path, func(string, Kind) {}),
		"Remove": OS.Remove(path), "RemoveDir": OS.RemoveDir(path), "Mkdir": OS.Mkdir(Join(path, "d"), Private),
		"SyncFile": OS.SyncFile(path), "TryLock": errorOf(OS.NewLock(path).TryLock()),
	} {
		require.ErrorIs(t, err, fs.ErrNotExist, name)
		require.ErrorContains(t, err, path, name)
	}
}

func TestOnlyReplaceTakesANameThatIsInUse(t *testing.T) {
	dir := t.TempDir()
	from, to := newFile(t, dir, "from", "new"), newFile(t, dir, "to", "old")
	for name, err := range map[string]error{
		"Create": errorOf(OS.Create(to, Private)), "Mkdir": OS.Mkdir(to, Private), "RemoveDir": OS.RemoveDir(dir),
		"Link": OS.Link(from, to), "Rename": OS.Rename(from, to), "renameIfFree": renameIfFree(from, to),
	} {
		require.ErrorIs(t, err, fs.ErrExist, name)
	}
	require.NoError(t, Touch(OS, to, Private))
	assert.Equal(t, "old", contentOf(t, to))
	require.NoError(t, OS.Replace(from, to))
	assert.Equal(t, "new", contentOf(t, to))
}

func TestANamelessFileShowsOnlyOnceLinked(t *testing.T) {
	dir := t.TempDir()
	taken := newFile(t, dir, "taken", "old")
	f, err := OS.CreateNameless(dir, Private)
	if errors.Is(err, errors.ErrUnsupported) {
		t.Skip(err)
	}
	require.NoError(t, err)
	require.NoError(t, errorOf(f.WriteAt([]byte("new"), 0)))
	require.NoError(t, OS.List(dir, func(name string, _ Kind) { assert.Equal(t, "taken", name) }))
	require.ErrorIs(t, f.Link(taken), fs.ErrExist)
	require.NoError(t, errors.Join(f.Link(Join(dir, "free")), f.Close()))
	assert.Equal(t, "new", contentOf(t, Join(dir, "free")))
}

func TestListGivesEveryNameAndItsKind(t *testing.T) {
	dir, want := t.TempDir(), map[string]Kind{"folder": Dir}
	require.NoError(t, OS.Mkdir(Join(dir, "folder"), Private))
	for i := range 400 { // more than one system call returns
		name := strings.Repeat("n", 200) + strconv.Itoa(i)
		newFile(t, dir, name, "")
		want[name] = Regular
	}
	have := map[string]Kind{}
	require.NoError(t, OS.List(dir, func(name string, kind Kind) { have[name] = kind }))
	assert.Equal(t, want, have)
}

func TestOnlyStatFollowsALink(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("making a symbolic link needs a privilege")
	}
	dir, outside := t.TempDir(), t.TempDir()
	target, link := newFile(t, outside, "target", "kept"), Join(dir, "link")
	require.NoError(t, errors.Join(os.Symlink(target, link), os.Symlink(outside, Join(dir, "folder"))))
	require.Error(t, errorOf(OS.Open(link)))
	require.Error(t, errorOf(OS.OpenRW(link)))
	followed, err := OS.Stat(link)
	require.NoError(t, err)
	own, err := OS.Lstat(link)
	require.NoError(t, err)
	assert.Equal(t, []Kind{Regular, Other}, []Kind{followed.Kind, own.Kind})

	require.NoError(t, RemoveTree(OS, dir))
	assert.NoDirExists(t, dir)
	assert.Equal(t, "kept", contentOf(t, target))
}

func TestAnOpenFileOutlivesItsName(t *testing.T) {
	path := newFile(t, t.TempDir(), "f", "abcdef")
	f := openRW(t, path)
	named, err := OS.Lstat(path)
	require.NoError(t, err)
	require.NoError(t, OS.Remove(path))

	modTime := time.Unix(1798900565, 123456700)
	require.NoError(t, errors.Join(errorOf(f.Zero(1, 2)), f.Truncate(4), f.SetModTime(modTime), f.Sync()))
	content, info, err := ReadAll(f)
	require.NoError(t, err)
	assert.Equal(t, "a\x00\x00d", string(content))
	assert.Equal(t, named.ID, info.ID)
	assert.Equal(t, modTime.UnixNano(), info.ModTime)

	n, err := f.ReadAt(make([]byte, 8), 1)
	require.ErrorIs(t, err, io.EOF)
	assert.Equal(t, 3, n)
}

func TestOffsetsPassFourGigabytes(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the file might not be sparse")
	}
	f := openRW(t, newFile(t, t.TempDir(), "f", ""))
	require.NoError(t, errorOf(f.WriteAt([]byte("x"), 5<<30)))
	info, err := f.Stat()
	require.NoError(t, err)
	assert.Equal(t, int64(5<<30+1), info.Size)
}

func TestLocksBelongToAHandleAndEndWithIt(t *testing.T) {
	path := newFile(t, t.TempDir(), "lock", "")
	one, other, lock := openRW(t, path), openRW(t, path), OS.NewLock(path)
	won := func(ok bool, err error) bool {
		require.NoError(t, err)
		return ok
	}
	assert.True(t, won(one.TryLock(false)))
	assert.True(t, won(lock.TryRLock()))
	assert.False(t, won(other.TryLock(true)))
	require.NoError(t, errors.Join(one.Unlock(), lock.Unlock()))

	assert.True(t, won(other.TryLock(true)))
	assert.False(t, won(one.TryLock(false)))
	assert.False(t, won(lock.TryRLock()))
	require.NoError(t, other.Close())
	assert.True(t, won(lock.TryLock()))
	require.NoError(t, lock.Unlock())
}

func TestMappingsAreSharedAndOutliveTheirFile(t *testing.T) {
	path := newFile(t, t.TempDir(), "page", strings.Repeat("\x00", 4096))
	mapped := func(writable bool) []byte {
		f := openRW(t, path)
		data, unmap, err := f.Map(4096, writable)
		require.NoError(t, errors.Join(err, f.Close()))
		t.Cleanup(func() { assert.NoError(t, unmap()) })
		return data
	}
	writer, reader := mapped(true), mapped(false)
	writer[4095] = 7
	assert.Equal(t, byte(7), reader[4095])
}

func TestAllocateTakesSpace(t *testing.T) {
	f := openRW(t, newFile(t, t.TempDir(), "f", ""))
	require.NoError(t, f.Allocate(64<<10))
	info, err := f.Stat()
	require.NoError(t, err)
	assert.GreaterOrEqual(t, max(info.Size, info.Allocated), int64(64<<10))
}

func TestPermissionsIgnoreTheUmask(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("there are no modes")
	}
	dir := Join(t.TempDir(), "shared")
	require.NoError(t, OS.Mkdir(dir, Perm{Mode: 0o777}))
	perm, err := PermOf(OS, dir)
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o777), perm.Mode)
	require.NoError(t, Touch(OS, Join(dir, "f"), perm))
	info, err := OS.Stat(Join(dir, "f"))
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o666), info.Mode)
}

func TestAWatcherReportsChangesInOrder(t *testing.T) {
	events, dir := make(chan Event, 16), t.TempDir()
	w, err := OS.NewWatcher(func(e Event) { events <- e })
	if errors.Is(err, errors.ErrUnsupported) {
		t.Skip(err)
	}
	require.NoError(t, err)
	require.NoError(t, w.Add(dir))
	path, moved := newFile(t, dir, "f", "x"), Join(dir, "moved")
	require.NoError(t, errors.Join(OS.Rename(path, moved), OS.Mkdir(path, Private)))
	var have []Event
	for created := 0; created < 3; {
		e := <-events
		have = append(have, e)
		if e.Op == Created {
			created++
		}
	}
	require.NoError(t, w.Close())
	assert.Equal(t, []Event{{path, Created}, {path, Changed}, {path, Removed}, {moved, Created}, {path, Created}}, slices.Compact(have))
}
