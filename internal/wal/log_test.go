package wal

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// writer is a process that has a log open on a simulated disk.
type writer struct {
	*Log
	t       *testing.T
	process *simfs.Process
}

func tryOpen(t *testing.T, sim *simfs.Disk) (*writer, error) {
	t.Helper()
	p := sim.Start(nil)
	t.Cleanup(p.Exit)
	d := disk.At(p.Path("store"))
	require.NoError(t, vfs.MkdirAll(d.FS, d.MetaPath(), d.Perm))
	require.NoError(t, Create(d, Past{}))
	require.NoError(t, d.FS.SyncDir(d.MetaPath()))
	log, err := Open(d, slog.New(slog.DiscardHandler), 0)
	return &writer{log, t, p}, err
}

func openWriter(t *testing.T, sim *simfs.Disk) *writer {
	t.Helper()
	w, err := tryOpen(t, sim)
	require.NoError(t, err)
	return w
}

func firstWriter(t *testing.T) (*writer, *simfs.Disk) {
	sim := simfs.New(simfs.Options{})
	return openWriter(t, sim), sim
}

func version(name string) disk.Version {
	return disk.Version{Key: disk.Key{Class: "c", Name: name}, Time: 1, Ext: "txt"}
}

func contentOf(name string) string { return "the value of " + name }

// batch returns the plan that gives each key its version.
func batch(names ...string) Plan {
	return func(_ Pos, last int64) (ops []Op, _ int64, _ error) {
		for _, name := range names {
			ops = append(ops, Op{Version: version(name), Data: []byte(contentOf(name))})
		}
		return ops, last + 1, nil
	}
}

func (w *writer) put(names ...string) {
	w.t.Helper()
	require.NoError(w.t, w.Write(w.t.Context(), batch(names...)))
}

// has reports whether a key has its file, which must then be whole.
func (w *writer) has(name string) bool {
	w.t.Helper()
	content, err := vfs.ReadFile(w.dir.FS, w.dir.Path(version(name)))
	if errors.Is(err, fs.ErrNotExist) {
		return false
	}
	require.NoError(w.t, err)
	require.Equal(w.t, contentOf(name), string(content))
	return true
}

func (w *writer) fail(ops ...simfs.Op) {
	w.process.SetHook(func(c simfs.Call) error {
		if slices.Contains(ops, c.Op) {
			return syscall.EIO
		}
		return nil
	})
}

// damage changes one byte of the record at a position.
func (w *writer) damage(record Pos) {
	w.t.Helper()
	_, err := w.file(record).WriteAt([]byte{0xff}, record.offset()+headerSize+1)
	require.NoError(w.t, errors.Join(err, w.file(record).Sync()))
}

func TestAWriteFlushesOnceAndThenNamesItsFiles(t *testing.T) {
	w, _ := firstWriter(t)
	w.put("first") // which also announces the generation
	var steps []simfs.Op
	w.process.SetHook(func(c simfs.Call) error {
		if c.Op.Flushes() || c.Op == simfs.Link {
			steps = append(steps, c.Op)
		}
		return nil
	})
	w.put("k")
	assert.Equal(t, []simfs.Op{simfs.SyncData, simfs.Link}, steps)
	assert.True(t, w.has("k"))
}

func TestAPowerCutAtAnyStepLeavesABatchWholeOrAbsent(t *testing.T) {
	w, sim := firstWriter(t)
	var during, after []*simfs.Disk
	record := func(states *[]*simfs.Disk) {
		var mu sync.Mutex
		w.process.SetHook(func(c simfs.Call) error {
			mu.Lock()
			defer mu.Unlock()
			for seed := uint64(0); seed <= simfs.FixedCuts && c.Op.Flushes(); seed++ {
				*states = append(*states, sim.Cut(seed))
			}
			return nil
		})
	}
	record(&during)
	w.put("a", "d/b")
	record(&after)
	require.NoError(t, w.Close())

	require.NotEmpty(t, during)
	for _, state := range during {
		recovered := openWriter(t, state)
		assert.Equal(t, recovered.has("a"), recovered.has("d/b"))
	}
	require.NotEmpty(t, after)
	for _, state := range after {
		recovered := openWriter(t, state)
		assert.True(t, recovered.has("a") && recovered.has("d/b"))
		assert.Equal(t, int64(1), recovered.LastTime())
	}
}

func TestACheckpointMakesFilesDurableAndRetiresTheirRecords(t *testing.T) {
	w, sim := firstWriter(t)
	w.put("kept", "removed")
	size, due := w.Backlog()
	assert.True(t, size > 0 && due)
	require.NoError(t, w.Checkpoint(t.Context()))
	size, due = w.Backlog()
	assert.True(t, size == 0 && !due)

	require.NoError(t, w.dir.FS.Remove(w.dir.Path(version("removed"))))
	recovered := openWriter(t, sim.Cut(1)) // which keeps the removal
	assert.True(t, recovered.has("kept"))
	assert.False(t, recovered.has("removed"), "a retired record is not replayed")
}

func TestOnlyTheLastWriterCheckpointsAtClose(t *testing.T) {
	one, sim := firstWriter(t)
	other := openWriter(t, sim)
	one.put("k")
	require.NoError(t, one.Close())
	assert.Zero(t, other.Retired())
	require.NoError(t, other.Close())

	p := sim.Cut(0).Start(nil)
	defer p.Exit()
	d := disk.At(p.Path("store"))
	h, err := readHead(d)
	require.NoError(t, err)
	assert.Equal(t, h.Begun, h.Retired)
	content, err := vfs.ReadFile(d.FS, d.Path(version("k")))
	require.NoError(t, err)
	assert.Equal(t, contentOf("k"), string(content))
}

func TestProcessesShareOneOrder(t *testing.T) {
	one, sim := firstWriter(t)
	other := openWriter(t, sim)
	from := one.tail()
	one.put("a")
	other.put("b")
	require.NoError(t, other.Checkpoint(t.Context()))
	one.put("c")

	to, err := other.Applied()
	require.NoError(t, err)
	var names []string
	require.NoError(t, other.Read(from, to, func(r Record) error {
		names = append(names, r.Ops[0].Name)
		assert.Equal(t, int64(len(names)), r.Time)
		return nil
	}))
	assert.Equal(t, []string{"a", "b", "c"}, names)
}

func TestARefusedWriteLeavesNoRecord(t *testing.T) {
	w, _ := firstWriter(t)
	refuse := func(Pos, int64) ([]Op, int64, error) { return nil, 0, context.Canceled }
	for _, plan := range []Plan{refuse, batch("k", "no\x00key")} {
		err := w.Write(t.Context(), plan)
		require.Error(t, err)
		require.NotErrorIs(t, err, ErrUnknownOutcome)
	}
	size, _ := w.Backlog()
	assert.Zero(t, size)
	assert.False(t, w.has("k"))
}

func TestTheNextWriterFinishesAWriteWhoseOutcomeWasUnknown(t *testing.T) {
	for name, ops := range map[string][]simfs.Op{"flush": {simfs.SyncData}, "apply": {simfs.Link, simfs.Rename}} {
		t.Run(name, func(t *testing.T) {
			w, sim := firstWriter(t)
			next := openWriter(t, sim)
			w.put("first")
			w.fail(ops...)
			require.ErrorIs(t, w.Write(t.Context(), batch("k")), ErrUnknownOutcome)
			assert.False(t, next.has("k"))
			w.process.Kill()

			next.put("later")
			assert.True(t, next.has("k"))
			recovered := openWriter(t, sim.Cut(0))
			assert.True(t, recovered.has("k") && recovered.has("later"))
		})
	}
}

func TestACheckpointRewritesFilesThatTheDiskLost(t *testing.T) {
	for name, opts := range map[string]simfs.Options{"syncfs": {}, "fsync": {NoSyncAll: true}} {
		for _, count := range []int{1, 50} {
			t.Run(fmt.Sprint(name, count), func(t *testing.T) {
				sim := simfs.New(opts)
				w := openWriter(t, sim)
				for i := range count {
					w.put(fmt.Sprint(i))
				}
				sim.LoseWrites()
				if err := w.Checkpoint(t.Context()); err != nil {
					assert.Zero(t, w.Retired())
					require.NoError(t, w.Checkpoint(t.Context()))
				}
				assert.True(t, openWriter(t, sim.Cut(0)).has("0"))
			})
		}
	}
}

func TestRecoveryOfACopiedStoreKeepsAnEditThatItReplaces(t *testing.T) {
	w, sim := firstWriter(t)
	w.put("k")
	require.NoError(t, vfs.ReplaceFile(w.dir.FS, w.dir.Path(version("k")), []byte("an edit"), w.dir.Perm))
	recovered := openWriter(t, sim.Snapshot(nil))
	assert.True(t, recovered.has("k"))
	aside := disk.At(vfs.Join(recovered.dir.Meta(disk.AsideFolder), "1"))
	content, err := vfs.ReadFile(aside.FS, aside.Path(version("k")))
	require.NoError(t, err)
	assert.Equal(t, "an edit", string(content))
}

func TestABadRecordIsDamageOnlyIfALaterOneSaysThatItWasFlushed(t *testing.T) {
	w, sim := firstWriter(t)
	first := w.tail()
	w.put("a")
	last := w.tail()
	w.put("b")
	w.put("c")
	w.damage(first)
	_, err := tryOpen(t, sim.Cut(0))
	require.ErrorIs(t, err, disk.ErrDamaged)

	w, sim = firstWriter(t)
	w.put("a")
	w.put("b")
	w.damage(last)
	recovered := openWriter(t, sim.Cut(0))
	assert.True(t, recovered.has("a"))
	assert.False(t, recovered.has("b"))
}

// The record that a reused file still holds has the right salt and checksums.
func TestARecordOfAnEarlierGenerationIsNotReplayed(t *testing.T) {
	w, sim := firstWriter(t)
	for _, name := range []string{"deleted", "other"} {
		w.put(name)
		require.NoError(t, w.Checkpoint(t.Context()))
	}
	log, err := vfs.ReadFile(w.dir.FS, w.path(w.tail()))
	require.NoError(t, err)
	require.True(t, strings.Contains(string(log), contentOf("deleted")))
	require.NoError(t, w.dir.FS.Remove(w.dir.Path(version("deleted"))))
	assert.False(t, openWriter(t, sim.Snapshot(nil)).has("deleted"))
}
