package retention

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/fsjournal/fsjournal/gc"
	"github.com/fsjournal/fsjournal/internal/disk"
)

// Update edits a class's retention at the time now, durably. No other process changes
// it between the read and the write. pending returns a class's versions that have no files yet.
func (s *Settings) Update(ctx context.Context, class string, now int64, pending func(class string) ([]disk.Version, error), edit func(*gc.Retention)) error {
	return s.underGate(ctx, func() error {
		return s.change(class, func(p Policy) (Policy, error) {
			r := p.Retention
			edit(&r)
			r.Permanent = r.Permanent || p.Permanent
			switch {
			case negative(r):
				return p, fmt.Errorf("%w: a number is negative", gc.ErrRetention)
			case r.Permanent && r.Expire > 0:
				return p, fmt.Errorf("%w: class %q is permanent, so its keys cannot expire", gc.ErrRetention, class)
			case r == p.Retention:
				return p, nil
			}
			if !p.absent && (!p.All || p.Expires()) {
				p.since = max(p.since, s.dir.GCHorizon())
			}
			// Keys that have expired stay gone, whether or not GC has removed them yet.
			if p.Expire > 0 && (r.Expire == 0 || r.Expire > p.Expire) {
				versions, err := pending(class)
				if err != nil {
					return p, err
				}
				upTo, err := s.newestExpired(class, versions, p, now)
				if err != nil {
					return p, err
				} else if upTo > math.MinInt64 && upTo >= p.FirstTime() {
					p.expiredUpTo, p.expiredAfter = upTo, p.Expire
				}
				s.dir.NoteLongerExpiry() // a catalog may still list a key that GC has removed
			}
			p.Retention = r
			return p, nil
		})
	})
}

// newestExpired returns when the newest of a class's expired versions was written, or the least
// number if there is none. A bound from the clock alone would date later keys, if that is ahead.
func (s *Settings) newestExpired(class string, pending []disk.Version, p Policy, now int64) (int64, error) {
	newest := int64(math.MinInt64)
	note := func(t int64) {
		if written := p.clock.writtenAt(t, now); Later(written, p.Expire) <= now {
			newest = max(newest, written)
		}
	}
	for _, v := range pending {
		note(v.Time)
	}
	err := s.dir.Walk(disk.Folder{Class: class}, func(_ disk.Folder, entries []disk.Entry) error {
		for _, e := range entries {
			if e.Role == disk.VersionFile {
				note(e.Time)
			}
		}
		return nil
	})
	return newest, err
}

// ForgetHistory records that a class's past up to a time is about to be purged, so that
// a read of that past does not trust the retention to have kept it.
func (s *Settings) ForgetHistory(ctx context.Context, class string, upTo func() int64) error {
	return s.underGate(ctx, func() error {
		if p, err := s.Read(class); err != nil || p.absent {
			return err
		}
		return s.change(class, func(p Policy) (Policy, error) {
			if p.KeepsHistory() {
				p.since = max(p.since, upTo())
			}
			return p, nil
		})
	})
}

// ObserveClock brings the record of wrong clocks up to date; see [Clock.Observe].
func (s *Settings) ObserveClock(ctx context.Context, now, seen int64) error {
	return s.underGate(ctx, func() error {
		next := s.cache.Load().clock.Observe(now, seen)
		if next == nil {
			return nil
		}
		defer s.dir.NoteSettingsChange()
		return writeFile(s.dir, s.dir.Meta(ClockFile), next)
	})
}

// SetTimeBack takes out of every class's settings the times that a clock set ahead has
// left there. Whatever GC has removed by that clock, it has removed by now.
func (s *Settings) SetTimeBack(ctx context.Context, now int64) error {
	return s.underGate(ctx, func() error {
		policies, _ := s.All() // a class that cannot be read keeps its times, which only makes reads fail
		var err error
		for class := range policies {
			err = errors.Join(err, s.change(class, func(p Policy) (Policy, error) {
				if p.For > 0 && !p.All {
					p.since = max(p.since, s.dir.GCHorizon())
				}
				p.since = disk.AfterSetBack(p.since, now)
				if p.expiredAfter > 0 {
					p.expiredUpTo = min(p.expiredUpTo, now-int64(p.expiredAfter))
				}
				return p, nil
			}))
		}
		return err
	})
}

func (s *Settings) underGate(ctx context.Context, work func() error) error {
	return s.dir.WithGate(ctx, func() error {
		if err := s.Reload(); err != nil {
			return err
		}
		return work()
	})
}

func (s *Settings) change(class string, edit func(Policy) (Policy, error)) error {
	old, err := s.Read(class)
	if err != nil {
		return err
	}
	policy, err := edit(old)
	switch {
	case err != nil:
		return err
	case policy == old && !old.absent:
		return s.dir.FlushPath(s.dir.FolderPath(disk.Folder{Class: class})) // whoever set it may have died before this
	}
	defer s.dir.NoteSettingsChange()
	return writePolicy(s.dir, class, policy)
}
