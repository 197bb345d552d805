package persist_test

import (
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/persist"
)

func healthOf(t *testing.T, db *persist.DB) persist.Health {
	t.Helper()
	h, err := db.Health(t.Context())
	require.NoError(t, err)
	return h
}

func TestHealthCountsTheWorkOfEveryHandle(t *testing.T) {
	db, dir := newStore(t)
	reader := open(t, dir, persist.Options{ReadOnly: true})
	put(t, db, "k", "one")
	put(t, open(t, dir), "k", "two")
	_, err := db.Store(t.Context(), "c", "k", "three", persist.IfAbsent())
	require.ErrorIs(t, err, persist.ErrConflict)
	_, err = db.GC(t.Context())
	require.NoError(t, err)
	require.NoError(t, db.Checkpoint(t.Context()))

	for _, handle := range []*persist.DB{db, reader} {
		h := healthOf(t, handle)
		assert.Positive(t, h.FreeBytes)
		assert.GreaterOrEqual(t, h.DiskBytes, h.FreeBytes)
		h.DiskBytes, h.FreeBytes, h.Inodes, h.FreeInodes = 0, 0, 0, 0
		assert.Equal(t, persist.Health{Commits: 2, Conflicts: 1, CollectedVersions: 1, Writers: 2}, h)
	}
}

func TestHealthShowsAFailingCheckpointToOtherProcesses(t *testing.T) {
	t.Parallel()
	disk := simfs.New(simfs.Options{})
	var failing atomic.Bool
	writer := disk.Start(func(c simfs.Call) error {
		if failing.Load() && (c.Op == simfs.SyncAll || c.Op == simfs.SyncDir) {
			return syscall.EIO
		}
		return nil
	})
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	db, err := persist.Open(writer.Path("s"), &persist.Options{NoGC: true, Logger: slog.New(slog.DiscardHandler), Clock: func() time.Time { return now }})
	require.NoError(t, err)
	defer db.Close() //nolint:errcheck // its process is killed first
	put(t, db, "first", "v")
	failing.Store(true)
	put(t, db, "k", strings.Repeat("x", 1000))

	other := disk.Start(nil)
	t.Cleanup(other.Exit)
	reader := open(t, other.Path("s"), persist.Options{ReadOnly: true, Clock: func() time.Time { return now.Add(time.Hour) }})
	require.Eventually(t, func() bool { return healthOf(t, reader).BackgroundFailures > 0 }, time.Minute, 50*time.Millisecond)
	h := healthOf(t, reader)
	assert.Greater(t, h.Backlog, int64(1000))
	assert.InDelta(t, time.Hour, h.CheckpointLag, float64(time.Second))
	assert.False(t, h.NeedsRecovery)
	assert.Equal(t, "checkpoint", h.LastFailure.Task)
	assert.Equal(t, now, h.LastFailure.Time)
	assert.ErrorIs(t, h.LastFailure.Err, syscall.EIO)
	assert.NotContains(t, h.LastFailure.Err.Error(), writer.Path("s"))
	assert.ErrorContains(t, healthOf(t, db).LastFailure.Err, writer.Path("s"))

	writer.Kill()
	for _, handle := range []*persist.DB{reader, open(t, other.Path("s"), persist.Options{ReadOnly: true})} {
		h = healthOf(t, handle)
		assert.True(t, h.NeedsRecovery)
		assert.Zero(t, h.Writers)
	}
}

func TestHealthCountsWritesThatAFullDiskRefuses(t *testing.T) {
	disk := simfs.New(simfs.Options{})
	process := disk.Start(nil)
	t.Cleanup(process.Exit)
	db := open(t, process.Path("s"))
	disk.SetCapacity(disk.Used())
	_, err := db.Store(t.Context(), "c", "k", "v")
	require.ErrorIs(t, err, syscall.ENOSPC)
	h := healthOf(t, db)
	assert.Zero(t, h.FreeBytes)
	assert.EqualValues(t, 1, h.FailedCommits)
	disk.SetCapacity(0)
}

func TestDiskUsageIsWhatDuCounts(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the flags of du differ")
	}
	db, dir := newStore(t)
	for i := range 20 {
		put(t, db, "folder"+strconv.Itoa(i%3)+"/"+strconv.Itoa(i), "x")
	}
	version := put(t, db, "large", make([]byte, 300<<10))
	require.NoError(t, db.Close())
	require.NoError(t, os.Link(db.Path(version), filepath.Join(dir, "c", "second name")))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "notes.txt"), []byte("mine"), 0o600))
	du := func(path string) int64 {
		out, err := exec.CommandContext(t.Context(), "du", "-sk", path).Output()
		require.NoError(t, err)
		size, err := strconv.ParseInt(strings.Fields(string(out))[0], 10, 64)
		require.NoError(t, err)
		return size << 10
	}

	usage, err := open(t, dir, persist.Options{ReadOnly: true}).DiskUsage(t.Context())
	require.NoError(t, err)
	// Writeback may add a block of metadata between the two measurements.
	assert.InDelta(t, du(dir), usage.Total, 16<<10)
	assert.InDelta(t, du(filepath.Join(dir, "c")), usage.Classes["c"], 16<<10)
}
