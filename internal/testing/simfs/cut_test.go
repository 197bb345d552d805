package simfs_test

import (
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

const absent = "(absent)"

// bench is a disk with one process, whose calls must succeed.
type bench struct {
	*simfs.Process
	t    *testing.T
	disk *simfs.Disk
}

func newBench(t *testing.T, disk *simfs.Disk) bench {
	p := disk.Start(nil)
	t.Cleanup(p.Exit)
	return bench{p, t, disk}
}

func (b bench) ok(err error) {
	b.t.Helper()
	require.NoError(b.t, err)
}

func (b bench) write(f vfs.File, text string) {
	_, err := f.WriteAt([]byte(text), 0)
	b.ok(err)
}

func (b bench) create(name, text string) vfs.File {
	f, err := b.Create(b.Path(name), vfs.Private)
	b.ok(err)
	b.write(f, text)
	return f
}

func (b bench) durable(name, text string) vfs.File {
	f := b.create(name, text)
	b.ok(b.SyncAll(b.Path(".")))
	return f
}

func (b bench) read(names ...string) string {
	var texts []string
	for _, name := range names {
		data, err := vfs.ReadFile(b, b.Path(name))
		if err != nil {
			data = []byte(absent)
		}
		texts = append(texts, string(data))
	}
	return strings.Join(texts, " ")
}

// outcomes returns what the files can hold after a power cut.
func (b bench) outcomes(names ...string) []string {
	seen := map[string]bool{}
	for seed := range uint64(3000) {
		seen[newBench(b.t, b.disk.Cut(seed)).read(names...)] = true
	}
	return slices.Sorted(maps.Keys(seen))
}

func TestAFileNeedsEveryFlush(t *testing.T) {
	b := newBench(t, simfs.New(simfs.Options{}))
	b.ok(b.Mkdir(b.Path("d"), vfs.Private))
	f := b.create("d/f", "text")
	require.Subset(t, b.outcomes("d/f"), []string{absent, "", "te", "\x00\x00\x00\x00", "text"})
	b.ok(f.SyncData())
	b.ok(b.SyncDir(b.Path("d")))
	require.Equal(t, []string{absent, "text"}, b.outcomes("d/f"))
	b.ok(b.SyncDir(b.Path(".")))
	require.Equal(t, []string{"text"}, b.outcomes("d/f"))
}

func TestANamelessFileNeedsAFlushAfterItsLink(t *testing.T) {
	b := newBench(t, simfs.New(simfs.Options{}))
	f, err := b.CreateNameless(b.Path("."), vfs.Private)
	b.ok(err)
	b.write(f, "text")
	b.ok(f.Sync())
	b.ok(f.Link(b.Path("f")))
	b.ok(b.SyncDir(b.Path(".")))
	require.Equal(t, []string{absent, "text"}, b.outcomes("f"))
	b.ok(f.Sync())
	require.Equal(t, []string{"text"}, b.outcomes("f"))
}

func TestLinksAndUnlinksAreIndependent(t *testing.T) {
	b := newBench(t, simfs.New(simfs.Options{}))
	b.durable("old", "1")
	b.ok(b.create("new", "2").Sync())
	b.ok(b.Remove(b.Path("old")))
	require.Equal(t, []string{absent + " " + absent, absent + " 2", "1 " + absent, "1 2"}, b.outcomes("old", "new"))
}

func TestReplaceIsAtomic(t *testing.T) {
	b := newBench(t, simfs.New(simfs.Options{}))
	b.durable("f", "1")
	b.durable("temp", "2")
	b.ok(b.Replace(b.Path("temp"), b.Path("f")))
	require.Equal(t, []string{"1 2", "2 " + absent}, b.outcomes("f", "temp"))
}

func TestATornWriteDamagesOnlyWhatItChanges(t *testing.T) {
	b := newBench(t, simfs.New(simfs.Options{}))
	b.write(b.durable("f", "<aaaa>"), "<bbbb>")
	outcomes := b.outcomes("f")
	require.Subset(t, outcomes, []string{"<aaaa>", "<bbaa>", "<aabb>", "<bbbb>", "<\x00\x00\x00\x00>"})
	require.Greater(t, len(outcomes), 25, "garbage")
	for _, text := range outcomes {
		require.Equal(t, "<>", text[:1]+text[5:])
	}
}

func TestAFailedFlushLosesDataButNotNames(t *testing.T) {
	b := newBench(t, simfs.New(simfs.Options{}))
	f := b.durable("f", "old")
	b.write(f, "new")
	b.create("g", "")
	b.SetHook(func(simfs.Call) error { return syscall.EIO })
	require.ErrorIs(t, f.Sync(), syscall.EIO)
	require.ErrorIs(t, b.SyncDir(b.Path(".")), syscall.EIO)
	b.SetHook(nil)

	b.ok(f.Sync())
	require.Equal(t, []string{"old ", "old " + absent}, b.outcomes("f", "g"))
	require.Equal(t, "new", b.read("f"))
	b.disk.Evict()
	require.Equal(t, "old", b.read("f"))

	b.write(f, "new")
	b.ok(f.Sync())
	b.ok(b.SyncDir(b.Path(".")))
	require.Equal(t, []string{"new "}, b.outcomes("f", "g"))
}

func TestASnapshotKeepsWritesAtRisk(t *testing.T) {
	b := newBench(t, simfs.New(simfs.Options{}))
	f := b.create("f", "1")
	later := newBench(t, b.disk.Snapshot(nil))
	b.write(f, "2")
	b.ok(b.SyncAll(b.Path(".")))
	require.Equal(t, "1", later.read("f"))
	require.Subset(t, later.outcomes("f"), []string{absent, "1"})
}

func TestSharedMemoryComesBackStale(t *testing.T) {
	b := newBench(t, simfs.New(simfs.Options{}))
	mine, _, err := b.durable("page", "00000000").Map(8, true)
	b.ok(err)
	copy(mine, "11111111")
	require.Equal(t, "11111111", newBench(t, b.disk).read("page"))
	copy(mine, "22222222")
	require.Subset(t, b.outcomes("page"), []string{"00000000", "11111111", "22222222"})
}

func TestAFailedFlushOfTheDiskFailsOpenFilesOnce(t *testing.T) {
	b := newBench(t, simfs.New(simfs.Options{}))
	clean, dirty := b.durable("clean", "1"), b.create("dirty", "2")
	b.SetHook(func(simfs.Call) error { return syscall.EIO })
	require.ErrorIs(t, b.SyncAll(b.Path(".")), syscall.EIO)
	b.SetHook(nil)
	b.ok(clean.Sync())
	require.ErrorIs(t, dirty.Sync(), syscall.EIO)
	b.ok(dirty.Sync())
	require.NotContains(t, b.outcomes("dirty"), "2")
}
