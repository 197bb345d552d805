package wal

import (
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

func (w *writer) putDeferred(name string) {
	w.t.Helper()
	require.NoError(w.t, w.Write(w.t.Context(), func(tail Pos, last int64) ([]Op, int64, error) {
		ops, last, err := batch(name)(tail, last)
		ops[0].Deferred = true
		return ops, last, err
	}))
}

func TestADeferredValueIsReadFromTheLogUntilItHasAFile(t *testing.T) {
	w, sim := firstWriter(t)
	other := openWriter(t, sim)
	w.putDeferred("k")
	require.False(t, w.has("k"))
	data, pending, err := other.Pending(version("k"))
	require.NoError(t, err)
	require.True(t, pending)
	require.Equal(t, contentOf("k"), string(data))

	require.NoError(t, other.MakeFiles(t.Context()))
	require.True(t, w.has("k"))
	_, pending, err = w.Pending(version("k"))
	require.NoError(t, err)
	require.False(t, pending)
}

func TestALogThatGoesOnAfterRecoveryRevivesNoLostRecord(t *testing.T) {
	noRoom := func(c simfs.Call) error {
		if c.Op == simfs.Link && strings.Contains(c.Path, "waiting") {
			return syscall.ENOSPC
		}
		return nil
	}
	w, sim := firstWriter(t)
	w.putDeferred("waiting")
	w.process.SetHook(noRoom)
	require.True(t, vfs.IsFull(w.Checkpoint(t.Context())))
	// Of two unflushed records, only the second has reached the disk.
	first := w.tail()
	for _, name := range []string{"lost1", "lost2"} {
		_, err := w.append(untilCanceled(t.Context()), batch(name))
		require.NoError(t, err)
	}
	w.damage(first)

	sim = sim.Cut(0)
	p := sim.Start(noRoom)
	t.Cleanup(p.Exit)
	log, err := Open(disk.At(p.Path("store")), w.logger, 0)
	require.NoError(t, err)
	require.Equal(t, first, log.tail())
	_, err = log.append(untilCanceled(t.Context()), batch("later"))
	require.NoError(t, err)

	for seed := range uint64(12) {
		w = openWriter(t, sim.Cut(seed))
		require.NoError(t, w.MakeFiles(t.Context()))
		require.True(t, w.has("waiting"))
		require.False(t, w.has("lost2"))
	}
}
