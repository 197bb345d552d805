package store

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/retention"
)

func (s *Store) versionAt(ctx context.Context, k disk.Key, t int64) (v disk.Version, live bool, err error) {
	v, newer, err := s.Catalog.At(ctx, k, t)
	if err != nil {
		return v, false, err
	}
	policy, err := s.Settings.Of(k.Class)
	if err != nil {
		return v, false, err
	}
	// The date of a version from the future does not say when it was written.
	if present := retention.Later(max(s.Now(), s.Log.LastTime()), retention.ClockTolerance); newer > 0 && v.Time != t && t <= present {
		newest, _, err := s.Catalog.At(ctx, k, math.MaxInt64)
		switch {
		case err != nil:
			return v, false, err
		case newest.Time <= present:
		case t >= s.Log.LastTime() && t <= max(s.Now(), s.Log.LastTime()): // t has come, and nothing has been written since
			return newest, policy.Live(newest, func() int64 { return t }), nil
		default:
			return v, false, KeyError(k, fmt.Errorf("%w for certain, since it has a version from the future; 'check --repair' corrects the date", ErrCollected))
		}
	}
	if !s.historyIntact(policy, v, newer, t) {
		return v, false, KeyError(k, ErrCollected)
	}
	// A power cut may have kept any of the removals of an expired key's versions.
	if horizon := s.Log.GCHorizon(); policy.Expires() && newer > 0 && v.Time != t && t < horizon {
		versions, err := s.Catalog.Versions(ctx, k)
		if err != nil {
			return v, false, err
		} else if policy.ExpiredBy(versions[max(0, len(versions)-newer-1):], horizon, s.Now()) {
			return v, false, KeyError(k, ErrCollected)
		}
	}
	return v, policy.Live(v, func() int64 { return t }), nil
}

// historyIntact is [retention.Policy.HistoryIntact] by what GC has done, and by the latest clock
// that it has gone by: ours may have been set back since.
func (s *Store) historyIntact(policy retention.Policy, v disk.Version, newer int, t int64) bool {
	horizon := s.Log.GCHorizon()
	now := max(s.Now(), s.Log.LastTime()+1)
	// A clock that was ahead has been at t already, and GC may have gone by it.
	if clock, err := s.Settings.Clock(); t > retention.Later(now, retention.ClockTolerance) && (err != nil || clock.Behind != nil && t <= int64(clock.Behind.WasAt)) {
		return v.Ext != "" && v.Time == t || policy.All && !policy.Expires()
	}
	if policy.HorizonLost(t, now) {
		return v.Ext != "" && (v.Time == t || newer == 0)
	}
	return t >= horizon || policy.HistoryIntact(v, newer, t, now)
}

// OpenFileAt opens what a key held at time t. It fails with [ErrCollected] unless it
// can be sure that GC has left that version.
func (s *Store) OpenFileAt(ctx context.Context, k disk.Key, t int64) (f *File, err error) {
	err = s.WhileOpen(ctx, func() error {
		v, live, err := s.versionAt(ctx, k, t)
		if err != nil {
			return err
		} else if !live {
			return s.notFound(v)
		}
		f, err = s.openVersion(v)
		if err == nil && t != v.Time && t < f.EditedAt(f.Info) {
			if err = s.refuseIfEdited(v); err != nil {
				err = errors.Join(err, f.Close())
			}
		}
		return missingIsCollected(k, err)
	})
	if err != nil {
		return nil, err
	}
	return f, err
}

// refuseIfEdited fails if an edit in place has replaced what a version first held. A new
// modification time alone proves nothing, since a copy of the store has one on every file.
func (s *Store) refuseIfEdited(v disk.Version) error {
	edited, err := s.Dir.EditedInPlace(v)
	if edited {
		return KeyError(v.Key, fmt.Errorf("%w: its file has been edited since", ErrCollected))
	}
	return err
}

// Nanos is UnixNano that saturates.
func Nanos(t time.Time) int64 { return int64(t.Sub(time.Unix(0, 0))) }
