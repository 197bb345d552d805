package store

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/fsjournal/fsjournal/gc"
	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/collector"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/lease"
	"github.com/fsjournal/fsjournal/internal/listing"
	"github.com/fsjournal/fsjournal/internal/retention"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// Open opens the store in dir. Unless it is read-only, it makes the store if there is
// none, and recovers it after a crash.
func Open(dir string, opts Options) (*Store, error) {
	d, err := DirAt(dir)
	if err != nil {
		return nil, err
	}
	s := &Store{Options: opts, Dir: d, lockFiles: make(chan struct{}, vfs.DescriptorShare()), drained: make(chan struct{}, 1)}
	s.unusedLockFiles = make(chan string, unusedLocks)
	s.closing, s.startClose = context.WithCancel(context.Background())
	if s.ReadOnly {
		s.Log, err = openReadOnly(d)
	} else {
		s.Log, err = OpenLog(d, s.Logger, s.Now())
	}
	if err != nil {
		return nil, err
	}
	s.listings = listing.NewSet(d, !s.ReadOnly)
	if err := s.start(); err != nil {
		defer s.listings.Close()
		return nil, errors.Join(err, s.Log.Close())
	}
	return s, nil
}

func (s *Store) start() (err error) {
	if s.Settings, err = retention.Load(s.Dir, s.Log.LastTime); err != nil {
		return err
	}
	if s.Catalog, err = catalog.New(s.Dir, s.Log, s.listings, s.CacheSize); err != nil {
		return err
	}
	if !s.ReadOnly {
		s.Dir.BeforeWrite = s.listings.TakeOver // while the stored listing is still current
		s.leases = lease.NewTable(s.Dir)
		_ = s.checkClock(context.Background()) // the first write tries again
		s.Collector = collector.New(s.Dir, s.Log, s.Catalog, s.Settings, s.Now, s.expire)
		if s.Log.Unrecovered() {
			_ = s.Log.TryCheckpoint(context.Background()) // the background loop tries again, and reports
		}
		for _, class := range slices.Sorted(maps.Keys(s.Retention)) {
			if err := s.UpdateRetention(context.Background(), class, func(r *gc.Retention) { *r = s.Retention[class] }); err != nil {
				return err
			}
		}
		s.background.Go(s.keepCheckpointing)
		s.background.Go(s.keepLoggingByHand)
		if !s.NoGC {
			s.background.Go(func() { s.Collector.Run(s.closing, s.Logger) })
		}
	}
	s.background.Go(s.keepFollowing)
	return nil
}

// UpdateRetention is [retention.Settings.Update] for an open store.
func (s *Store) UpdateRetention(ctx context.Context, class string, edit func(*gc.Retention)) error {
	return s.Settings.Update(ctx, class, s.Now(), s.Log.PendingOf, edit)
}

// Close waits for calls under way, and frees everything. It must be called once.
func (s *Store) Close() error {
	errs := s.closeHooks.run()
	s.startClose()
	if s.calls.Add(closedBias) != closedBias {
		<-s.drained
	}
	s.background.Wait()

	for handle := range s.handles.Range {
		errs = append(errs, handle.(io.Closer).Close())
	}
	// A program that never runs for long would otherwise never make its deferred files, nor collect its garbage.
	if s.Collector != nil {
		_ = s.Log.TryMakeFiles(context.Background()) // the last writer's checkpoint tries again
	}
	if s.Collector != nil && !s.NoGC {
		if _, err := s.Collector.Sweep(context.Background(), true); err != nil {
			s.Dir.NoteFailure(disk.TaskGC, s.Now(), err)
			s.Logger.Error("gc failed", "store", s.Dir.Root, "error", err)
		}
	}
	s.Catalog.KeepListings()
	defer s.listings.Close() // after the last checkpoint, which may change folders
	return errors.Join(append(errs, s.Catalog.Close(), s.Log.Close())...)
}
