package journalfs_test

import (
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

// slowFlush is two processes on one journal that has activity 0. The first has logged activity 1, and is
// waiting for the flush.
type slowFlush struct {
	disk                        *simfs.Disk
	first, second               *fixture
	firstProcess, secondProcess *simfs.Process
	end                         chan error // the outcome of the flush
	firstResult                 <-chan recorded
}

type recorded struct {
	journalfs.Appended
	err error
}

func (f *fixture) startRecording(n int) <-chan recorded {
	result := make(chan recorded, 1)
	go func() {
		appended, err := f.Record(f.t.Context(), activity(n))
		result <- recorded{appended, err}
	}()
	return result
}

func isOnLog(c simfs.Call, op simfs.Op) bool { return c.Op == op && strings.Contains(c.Path, "/log.") }

func startSlowFlush(t *testing.T) *slowFlush {
	s := openTwice(t, simfs.New(simfs.Options{}), nil, atNoon())
	s.pauseFlush()
	return s
}

func openTwice(t *testing.T, disk *simfs.Disk, storeOpts *persist.Options, opts *journalfs.Options) *slowFlush {
	a, b := disk.Start(nil), disk.Start(nil)
	t.Cleanup(a.Exit)
	t.Cleanup(b.Exit)
	s := &slowFlush{disk: disk, firstProcess: a, secondProcess: b, end: make(chan error)}
	s.first, s.second = open(t, a.Path("s"), storeOpts, opts), open(t, b.Path("s"), storeOpts, opts)
	t.Cleanup(func() { close(s.end) })
	s.first.record(activity(0))
	return s
}

func (s *slowFlush) pauseFlush() {
	_, err := s.first.db.Store(s.first.t.Context(), "other", "k", "v") // which deals with any change of the clock
	require.NoError(s.first.t, err)
	var paused atomic.Bool
	flushing := make(chan struct{})
	s.firstProcess.SetHook(func(c simfs.Call) error {
		if !isOnLog(c, simfs.SyncData) || paused.Swap(true) {
			return nil
		}
		close(flushing)
		return <-s.end
	})
	s.firstResult = s.first.startRecording(1)
	<-flushing
}

// follow has the second process record an activity, and returns once it has logged that. It calls before ahead of each later step.
func (s *slowFlush) follow(t *testing.T, n int, before func()) <-chan recorded {
	var wrote atomic.Bool
	logged := make(chan struct{})
	signal := sync.OnceFunc(func() { close(logged) })
	s.secondProcess.SetHook(func(c simfs.Call) error {
		if wrote.Load() {
			signal()
			before()
		} else if isOnLog(c, simfs.Write) {
			wrote.Store(true)
		}
		return nil
	})
	result := s.second.startRecording(n)
	select {
	case <-logged:
	case <-time.After(time.Minute):
		require.FailNow(t, "the second process has waited for the first one's flush")
	}
	return result
}

func keysOf(entries []journalfs.Entry) (keys []string) {
	for _, e := range entries {
		keys = append(keys, e.Key)
	}
	return keys
}

func TestAnAppendFollowsOneThatIsNotFlushedYet(t *testing.T) {
	s := startSlowFlush(t)
	second := s.follow(t, 2, func() {})
	assert.Equal(t, []string{"k0"}, keysOf(s.second.all()))
	s.end <- nil
	require.NoError(t, (<-s.firstResult).err)
	require.NoError(t, (<-second).err)
	for _, f := range []*fixture{s.first, s.second} {
		assert.Equal(t, []string{"k0", "k1", "k2"}, keysOf(f.all()))
		assert.False(t, f.record(activity(1)).New)
	}
}

func TestADuplicateOfAnUnflushedEntryWaitsForTheFlush(t *testing.T) {
	s := startSlowFlush(t)
	second := s.second.startRecording(1)
	select {
	case early := <-second:
		require.FailNow(t, "it has returned before the entry was durable", "%v", early)
	case <-time.After(100 * time.Millisecond):
	}
	s.end <- nil
	assert.True(t, (<-s.firstResult).New)
	duplicate := <-second
	require.NoError(t, duplicate.err)
	assert.False(t, duplicate.New)
	assert.Equal(t, []string{"k0", "k1"}, keysOf(s.second.all()))
}

func TestAnAppendIsLostWithTheOneThatItFollows(t *testing.T) {
	s := startSlowFlush(t)
	var failed atomic.Bool
	evict := sync.OnceFunc(s.disk.Evict)
	second := s.follow(t, 2, func() {
		if failed.Load() {
			evict()
		}
	})
	time.Sleep(50 * time.Millisecond) // for it to come to the flush's lock
	failed.Store(true)
	s.end <- syscall.EIO
	require.Error(t, (<-s.firstResult).err)
	want := []string{"k0", "k1", "k2", "k3"}
	if (<-second).err != nil {
		want = []string{"k0", "k3", "k1", "k2"}
	}
	for _, n := range []int{3, 1, 2} {
		s.second.record(activity(n))
	}
	for _, f := range []*fixture{s.first, s.second} {
		assert.Equal(t, want, keysOf(f.all()))
		assert.Equal(t, upTo(4), positions(f.all()))
	}
}

// After a clock has been set back, a recent file's next version gets the same time at each attempt.
func TestAnAppendDoesNotMistakeAnotherForTheLostOneThatItFollows(t *testing.T) {
	disk := simfs.New(simfs.Options{})
	var ahead atomic.Int64
	ahead.Store(int64(time.Hour))
	opts := &persist.Options{Logger: slog.New(slog.DiscardHandler), Clock: func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }}
	var pause atomic.Bool
	planning, resume := make(chan struct{}), make(chan struct{})
	s := openTwice(t, disk, opts, &journalfs.Options{Clock: func() time.Time {
		if pause.Swap(false) {
			close(planning)
			<-resume
		}
		return noon
	}})
	ahead.Store(0)
	s.pauseFlush()
	pause.Store(true)
	second := s.second.startRecording(2)
	<-planning
	s.end <- syscall.EIO
	require.Error(t, (<-s.firstResult).err)
	disk.Evict()
	s.first.record(activity(3))
	close(resume)
	require.NoError(t, (<-second).err)
	assert.Equal(t, []string{"k0", "k3", "k2"}, keysOf(s.second.all()))
}
