package simfs_test

import (
	"errors"
	"io/fs"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

func TestKillDropsLocksAndFailsCalls(t *testing.T) {
	victim := newBench(t, simfs.New(simfs.Options{}))
	held := victim.create("f", "")
	victim.ok(held.Lock())
	other := newBench(t, victim.disk)
	ok, err := other.NewLock(other.Path("f")).TryRLock()
	other.ok(err)
	require.False(t, ok)
	require.Equal(t, []int{1, 0}, []int{victim.Handles(), other.Handles()})

	f, err := other.Open(other.Path("f"))
	other.ok(err)
	go victim.Kill()
	other.ok(f.Lock())
	require.ErrorIs(t, held.Sync(), simfs.ErrKilled)
}

func TestSpaceReturnsWithTheLastNameAndHandle(t *testing.T) {
	b := newBench(t, simfs.New(simfs.Options{}))
	b.disk.SetCapacity(simfs.BlockSize)
	f := b.create("f", "text")
	require.ErrorIs(t, f.Truncate(simfs.BlockSize+1), syscall.ENOSPC)
	b.ok(b.Remove(b.Path("f")))
	require.ErrorIs(t, b.Mkdir(b.Path("d"), vfs.Private), syscall.ENOSPC)
	b.ok(f.Close())
	require.Zero(t, b.disk.Used())
	b.ok(b.Mkdir(b.Path("d"), vfs.Private))
}

func TestALimitedDisk(t *testing.T) {
	b := newBench(t, simfs.New(simfs.Options{Fold: true, NoLinks: true, NoNameless: true, NoSyncAll: true, NoWatcher: true}))
	b.create("Caf\u00e9", "text")
	name, err := b.Spelling(b.Path("cafe\u0301"))
	b.ok(err)
	require.Equal(t, "Caf\u00e9", name)
	require.ErrorIs(t, b.Mkdir(b.Path("CAF\u00c9"), vfs.Private), fs.ErrExist)

	_, nameless := b.CreateNameless(b.Path("."), vfs.Private)
	_, watcher := b.NewWatcher(nil)
	for _, err := range []error{nameless, watcher, b.Link(b.Path(name), b.Path("x")), b.SyncAll(b.Path("."))} {
		require.ErrorIs(t, err, errors.ErrUnsupported)
	}
	b.disk.SetReadOnly(true)
	require.ErrorIs(t, b.Remove(b.Path(name)), syscall.EROFS)
}

func TestWatchersHearOtherProcesses(t *testing.T) {
	b := newBench(t, simfs.New(simfs.Options{}))
	events := make(chan vfs.Event, 10)
	w, err := b.NewWatcher(func(e vfs.Event) { events <- e })
	b.ok(err)
	b.ok(w.Add(b.Path(".")))

	other := newBench(t, b.disk)
	other.create("f", "text")
	b.disk.Overflow(func() { other.create("g", "") })
	b.ok(other.Remove(other.Path("f")))
	f := b.Path("f")
	for _, want := range []vfs.Event{{Path: f, Op: vfs.Created}, {Path: f, Op: vfs.Changed}, {Op: vfs.Lost}, {Path: f, Op: vfs.Removed}} {
		require.Equal(t, want, <-events)
	}
	b.ok(w.Close())
}

func TestAListingCanMissAKeyThatIsReplaced(t *testing.T) {
	b := newBench(t, simfs.New(simfs.Options{}))
	b.create("k.1", "")
	b.create("a", "")
	b.SetHook(func(c simfs.Call) error {
		if c.Op == simfs.ListMore {
			b.create("k.2", "")
			b.ok(b.Remove(b.Path("k.1")))
		}
		return nil
	})
	var names []string
	b.ok(b.List(b.Path("."), func(name string, _ vfs.Kind) { names = append(names, name) }))
	require.Equal(t, []string{"a"}, names)
}
