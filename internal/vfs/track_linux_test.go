package vfs

import (
	"errors"
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func track(t *testing.T) (*osTracker, string) {
	dir := t.TempDir()
	tracker, err := OS.Track(dir)
	if errors.Is(err, errors.ErrUnsupported) {
		t.Skip("this file system cannot be tracked")
	}
	require.NoError(t, err)
	t.Cleanup(tracker.Close)
	return tracker.(*osTracker), dir
}

func TestTheClockHasPassedASettledChange(t *testing.T) {
	tracker, dir := track(t)
	for i := range 10 {
		require.NoError(t, os.Mkdir(Join(dir, strconv.Itoa(i)), 0o700))
		info, err := tracker.Stat(true)
		var now unix.Timespec
		require.NoError(t, errors.Join(err, unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now)))
		require.Greater(t, now.Nano(), info.ChangeTime)
	}
}

func TestATrackerReportsAnExchangeAndFollowsAMove(t *testing.T) {
	tracker, dir := track(t)
	kinds := map[string]Kind{}
	changes := func() {
		clear(kinds)
		require.NoError(t, tracker.Changes(func(name string, kind Kind, exists bool) {
			require.True(t, exists, name)
			kinds[name] = kind
		}))
	}
	require.NoError(t, errors.Join(os.Mkdir(Join(dir, "a"), 0o700), os.WriteFile(Join(dir, "b"), nil, 0o600)))
	changes()
	require.NoError(t, unix.Renameat2(unix.AT_FDCWD, Join(dir, "a"), unix.AT_FDCWD, Join(dir, "b"), unix.RENAME_EXCHANGE))
	require.NoError(t, os.Rename(dir, dir+"-moved"))
	changes()
	require.Equal(t, map[string]Kind{"a": Regular, "b": Dir}, kinds)
}

func TestATrackerAdmitsAnOverflow(t *testing.T) {
	tracker, dir := track(t)
	text, err := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	require.NoError(t, err)
	limit, _ := strconv.Atoi(string(text[:len(text)-1]))
	if limit > 1<<16 {
		t.Skip("the kernel's queue is too long")
	}
	require.NoError(t, os.WriteFile(Join(dir, "0"), nil, 0o600))
	tracker.mu.Lock()
	for i := range limit/2 + 1 {
		err = errors.Join(err, unix.Rename(Join(dir, strconv.Itoa(i)), Join(dir, strconv.Itoa(i+1))))
	}
	tracker.mu.Unlock()
	require.NoError(t, err)
	for range 2 {
		require.ErrorIs(t, tracker.Changes(func(string, Kind, bool) {}), errMissedChanges)
	}
}
