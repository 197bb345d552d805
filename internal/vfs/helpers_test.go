package vfs_test

import (
	"context"
	"math"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

func start(t *testing.T, sim *simfs.Disk) *simfs.Process {
	p := sim.Start(nil)
	t.Cleanup(p.Exit)
	return p
}

func read(t *testing.T, p *simfs.Process, name string) string {
	t.Helper()
	content, err := vfs.ReadFile(p, p.Path(name))
	require.NoError(t, err)
	return string(content)
}

func TestReplaceFileLeavesTheOldOrTheNewContent(t *testing.T) {
	sim := simfs.New(simfs.Options{})
	p := start(t, sim)
	require.NoError(t, vfs.MkdirAll(p, p.Path("a/b"), vfs.Private))
	require.NoError(t, vfs.ReplaceFile(p, p.Path("a/b/f"), []byte("old"), vfs.Private))
	require.NoError(t, p.SyncDir(p.Path("a/b")))
	require.NoError(t, vfs.Touch(p, p.Path("a/b/f.new"), vfs.Private)) // from an attempt that was cut off

	seen := map[string]bool{}
	cut := func(simfs.Call) error {
		for seed := range uint64(8) {
			seen[read(t, start(t, sim.Cut(seed)), "a/b/f")] = true
		}
		return nil
	}
	p.SetHook(cut)
	require.NoError(t, vfs.ReplaceFile(p, p.Path("a/b/f"), []byte("new"), vfs.Private))
	require.NoError(t, p.SyncDir(p.Path("a/b")))
	assert.Equal(t, map[string]bool{"old": true, "new": true}, seen)
}

func TestAFailedReplaceFileChangesNothing(t *testing.T) {
	for _, op := range []simfs.Op{simfs.Write, simfs.Sync, simfs.Close} {
		p := start(t, simfs.New(simfs.Options{}))
		require.NoError(t, vfs.ReplaceFile(p, p.Path("f"), []byte("old"), vfs.Private))
		p.SetHook(func(c simfs.Call) error {
			if c.Op == op {
				return syscall.EIO
			}
			return nil
		})
		require.ErrorIs(t, vfs.ReplaceFile(p, p.Path("f"), []byte("new"), vfs.Private), syscall.EIO)
		p.SetHook(nil)
		assert.Equal(t, "old", read(t, p, "f"))
		require.NoError(t, p.List(p.Path(""), func(name string, _ vfs.Kind) { assert.Equal(t, "f", name) }))
	}
}

func TestFillCopiesEverythingUnlessItsContextEnds(t *testing.T) {
	p := start(t, simfs.New(simfs.Options{}))
	f, err := p.Create(p.Path("f"), vfs.Private)
	require.NoError(t, err)
	content := strings.Repeat("0123456", 100_000) // several buffers
	n, err := vfs.Fill(t.Context(), f, strings.NewReader(content))
	require.NoError(t, err)
	assert.Equal(t, int64(len(content)), n)
	assert.Zero(t, strings.Compare(content, read(t, p, "f")))

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	p.SetHook(func(simfs.Call) error {
		cancel()
		return nil
	})
	n, err = vfs.Fill(ctx, f, strings.NewReader(content))
	require.ErrorIs(t, err, context.Canceled)
	assert.Less(t, n, int64(len(content)))
}

func TestReadSizedCopesWithAWrongSize(t *testing.T) {
	content, err := vfs.ReadSized(strings.NewReader("short"), 99)
	require.NoError(t, err)
	assert.Equal(t, "short", string(content))
	_, err = vfs.ReadSized(strings.NewReader(""), math.MaxInt64)
	require.ErrorContains(t, err, "does not fit in memory")
}

func TestAMountServesOnlyItsOwnTree(t *testing.T) {
	dir, p := t.TempDir(), start(t, simfs.New(simfs.Options{}))
	unmount := vfs.Mount(dir, p)
	assert.Same(t, p, vfs.At(vfs.Join(dir, "below")))
	assert.Equal(t, vfs.OS, vfs.At(dir+"-sibling"))
	unmount()
	assert.Equal(t, vfs.OS, vfs.At(dir))
}
