package store

import (
	"cmp"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/internal/wal"
)

const (
	tick = 250 * time.Millisecond
	// The longer a checkpoint waits, the more versions GC removes before they
	// reach the disk. The sooner it comes, the less there is to recover.
	checkpointAfter = 4 * time.Second
	checkpointSize  = 32 << 20
	// The longer deferred files wait, the more of them are garbage before they are made.
	makeFilesAfter = 700 * time.Millisecond
	maxFilesLag    = 2 * time.Second
)

// repeat calls work at every tick from a second after Open until Close, and
// logs each failure that differs from the last.
func (s *Store) repeat(task disk.Task, work func() error) {
	timer, last := time.NewTimer(time.Second), ""
	defer timer.Stop()
	for ; ; timer.Reset(tick) {
		select {
		case <-s.closing.Done():
			return
		case <-timer.C:
		}
		if err := work(); err == nil {
			last = ""
		} else if s.closing.Err() == nil {
			s.Dir.NoteFailure(task, s.Now(), err)
			if err.Error() != last {
				last = err.Error()
				s.Logger.Error(task.String()+" failed", "store", s.Dir.Root, "error", err)
			}
		}
	}
}

// keepFollowing keeps an idle catalog from falling off the end of the log, and notices
// when deferred files are late.
func (s *Store) keepFollowing() {
	lastEviction, lastRefresh, pendingFor := time.Now(), time.Time{}, s.pendingTimer()
	s.repeat(disk.TaskFollow, func() error {
		s.filesLag.Store(pendingFor() > maxFilesLag)
		if time.Since(lastRefresh) >= time.Second {
			_ = s.Settings.Refresh() // the settings that were read last stay, and GC reports the error
			lastRefresh = time.Now()
		}
		if time.Since(lastEviction) > 30*time.Second {
			s.Catalog.EvictIdle()
			s.Catalog.KeepListings()
			lastEviction = time.Now()
		}
		return cmp.Or(s.Log.Verify(), s.Catalog.Follow(), s.Catalog.FollowRounds())
	})
}

func (s *Store) keepCheckpointing() {
	// Counted from any process's checkpoint, so that more processes make no more of them.
	retired, since, pendingFor := s.Log.Retired(), time.Now(), s.pendingTimer()
	var lastRefill time.Time
	s.repeat(disk.TaskCheckpoint, func() error {
		s.watchClock()
		if time.Since(lastRefill) >= time.Second {
			s.LowOnSpace() // which fills the reserve, if there is room again
			lastRefill = time.Now()
		}
		size, due := s.Log.Backlog()
		if now := s.Log.Retired(); !due || now != retired {
			retired, since = now, time.Now()
		}
		if waited := pendingFor(); size < checkpointSize && time.Since(since) < checkpointAfter {
			if waited < makeFilesAfter {
				return nil
			}
			defer pendingFor()
			return vfs.Ignore(s.Log.TryMakeFiles(s.closing), wal.ErrTryLater)
		}
		defer pendingFor()
		if !s.NoGC {
			// What fails here is tried again, and reported, by the GC's own loop.
			_, _ = s.Collector.Sweep(s.closing, false)
		}
		return vfs.Ignore(s.Log.TryCheckpoint(s.closing), wal.ErrTryLater)
	})
}

// pendingTimer returns a function, to be called at every tick, that says for how long deferred files
// may have been pending. It counts from any process's round.
func (s *Store) pendingTimer() func() time.Duration {
	var last wal.Pos // zero until the first tick, which comes too late to start counting
	since := time.Now()
	return func() time.Duration {
		made, pending := s.Log.Made()
		if !pending || made != last && last != 0 {
			since = time.Now()
		}
		last = made
		return time.Since(since)
	}
}

// mayDefer reports whether a file that is deferred now would be made in time. If not, the write makes it,
// and so meets the full disk or is slowed to the pace at which files can be made.
func (s *Store) mayDefer() bool { return !s.Log.MakingFailed() && !s.filesLag.Load() }
