package store

import (
	"context"
	"fmt"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/retention"
)

// checkClock deals with a clock that has been set, before anything is dated by it. It fails
// if that cannot be recorded, since a value that is written then could expire too soon.
func (s *Store) checkClock(ctx context.Context) error {
	if observe, setBack := s.clockWork(); !observe && !setBack {
		return nil
	}
	s.clockMu.Lock()
	defer s.clockMu.Unlock()
	gateCtx, cancel := context.WithTimeout(ctx, time.Second) // its holder may be paused
	defer cancel()
	observe, setBack := s.clockWork()
	now := s.Now()
	if observe {
		if err := s.Settings.ObserveClock(gateCtx, now, s.clockSeen.Load()); err != nil {
			return fmt.Errorf("recording that the clock has been set: %w", err)
		}
	}
	if !setBack || time.Now().Before(s.clockRetryAt) {
		return nil
	}
	s.Logger.Warn("the clock has been set back; 'check' lists the versions that are dated in the future", "store", s.Dir.Root,
		"by", time.Duration(s.Log.LastTime()-now).Round(time.Second))
	err := s.Settings.SetTimeBack(gateCtx, now)
	if err == nil {
		err = s.Log.SetTimeBack(ctx, now-1)
	}
	if err != nil && ctx.Err() == nil { // times go on rising from the store's last, which is safe
		s.clockRetryAt = time.Now().Add(time.Second)
		s.Logger.Error("following the clock failed", "store", s.Dir.Root, "error", err)
	}
	return nil
}

// watchClock is checkClock for a background loop. Its readings tell a clock that has jumped
// from a store that has been idle.
func (s *Store) watchClock() {
	now := s.Now()
	if s.checkClock(s.closing) == nil { // or else the next write reports it
		s.clockSeen.Store(now)
	}
}

// clockWork reports whether the record of wrong clocks is out of date, and whether the
// store's last time must be set back.
func (s *Store) clockWork() (observe, setBack bool) {
	lastTime := s.Log.LastTime()
	now := s.Now()
	clock, err := s.Settings.Clock()
	return err == nil && clock.Observe(now, 0) != nil, retention.MustSetBack(now, lastTime)
}

// nextTime returns the time for a commit. If the clock is well behind the store's last time, that is the first
// later time with the clock's remainder, so that a store which has been rolled back is unlikely to repeat the
// times of the writes that it has lost. Such times advance no faster than a running clock.
func nextTime(now, lastTime int64) int64 {
	if retention.Later(now, time.Second) >= lastTime {
		return max(now, lastTime+1)
	}
	const modulus = 99_991 // a prime, since some clocks tick in round steps
	return retention.Later(lastTime, time.Duration(modulus-(lastTime-now)%modulus))
}

// firstLastTime returns the last time for a new log. Under a clock that has not been set,
// writes continue from the newest of the files that were copied here, as far as those can be listed.
func firstLastTime(d *disk.Dir, now int64) int64 {
	last := now - 1
	if now < retention.EarliestTime {
		_ = d.Walk(disk.Folder{}, func(_ disk.Folder, entries []disk.Entry) error {
			for _, e := range entries {
				if e.Role == disk.VersionFile {
					last = max(last, e.Time)
				}
			}
			return nil
		})
	}
	return last
}
