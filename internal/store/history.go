package store

import (
	"context"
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
	if !s.historyIntact(policy, v, newer, t) {
		return v, false, KeyError(k, ErrCollected)
	}
	return v, policy.Live(v, func() int64 { return t }), nil
}

// historyIntact is [retention.Policy.HistoryIntact] by what GC has done, and by the latest clock
// that it has gone by: ours may have been set back since.
func (s *Store) historyIntact(policy retention.Policy, v disk.Version, newer int, t int64) bool {
	collected, _ := s.Log.Horizons()
	return t >= collected || policy.HistoryIntact(v, newer, t, max(s.Now(), s.Log.LastTime()+1))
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
		return missingIsCollected(k, err)
	})
	return f, err
}

// Nanos is UnixNano that saturates.
func Nanos(t time.Time) int64 { return int64(t.Sub(time.Unix(0, 0))) }
