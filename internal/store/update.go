package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/retry"
	"github.com/fsjournal/fsjournal/internal/vfs"

	"github.com/fsjournal/fsjournal/internal/disk"
)

func (s *Store) lockForUpdate(ctx context.Context, k disk.Key) (*Lock, error) {
	return s.newLock(ctx, func(ctx context.Context, l *Lock) error {
		key, err := s.lockMutex(ctx, k, true)
		if err != nil {
			return err
		}
		l.keys = append(l.keys, key)
		err = key.lockFileIfSpare(ctx)
		if key.file == nil {
			s.keyMutexes.markFileless(k)
		}
		return err
	})
}

func (s *Store) liveKeys(ctx context.Context, feed *catalog.Feed) (live []string, err error) {
	if err := s.enter(ctx); err != nil {
		return nil, err
	}
	defer s.leave()
	newest, err := newestIn(ctx, feed)
	for _, v := range newest {
		if ok, err := s.Live(v); err != nil {
			return nil, err
		} else if ok {
			live = append(live, v.Name)
		}
	}
	return live, err
}

// Update holds a key's lock, and calls attempt with its value. The attempt commits with
// the preconditions that it is given, and is made again if they have ceased to hold.
func (s *Store) Update(ctx context.Context, k disk.Key, attempt func(Value, Preconditions) error) error {
	lock, err := s.lockForUpdate(ctx, k)
	if err != nil {
		return err
	}
	defer lock.Close() //nolint:errcheck // no failure here changes the write's outcome

	for {
		if lock.holds(func(l *keyLock) bool { return l.file == nil }) {
			// Whoever holds the lock file goes first.
			if err := s.WhileOpenCancelable(ctx, func(ctx context.Context) error { return s.awaitLockFile(ctx, k) }); err != nil {
				return err
			}
		}
		old, file, err := s.readUncached(ctx, k)
		if err == nil {
			err = attempt(old, Preconditions{Held: lock, assumed: []disk.Version{old.Version}, unedited: file})
		}
		if !errors.Is(err, errOutdated) {
			return err
		}
	}
}

// readUncached reads a key's file, since the cache may not have heard of an edit yet.
func (s *Store) readUncached(ctx context.Context, k disk.Key) (value Value, file *vfs.Info, err error) {
	err = s.WhileOpen(ctx, func() error {
		return s.withNewest(ctx, k, func(found catalog.Found) error {
			data, info, err := s.Catalog.ReadFile(found.Version)
			value, file = Value{found.Version, catalog.Content{Data: data, Edited: s.Dir.EditedAt(found.Version, info)}}, &info
			return err
		})
	})
	if errors.Is(err, ErrNotFound) {
		return Value{Version: disk.Version{Key: k}}, nil, nil
	}
	return value, file, err
}

// UpdateRange is Update for the live keys in a range, without a lock. It starts again if
// any key there has been added, changed or deleted, and in the end fails with [ErrConflict].
func (s *Store) UpdateRange(ctx context.Context, r catalog.Range, attempt func(live []string, p Preconditions) error) error {
	if s.ReadOnly {
		return ErrReadOnly
	}
	feed := s.Catalog.Subscribe(r)
	defer feed.Close()
	left := 200
	again := func(err error) bool {
		left--
		return errors.Is(err, errOutdated) && left > 0
	}
	// The store is not held open throughout, since an attempt may run the caller's marshalers.
	err := retry.While(ctx, again, func() error {
		live, err := s.liveKeys(ctx, feed)
		if err != nil {
			return err
		}
		return attempt(live, Preconditions{unchanged: feed})
	})
	if errors.Is(err, errOutdated) {
		return fmt.Errorf("%s/%s: %w: %w", r.Class, r.Prefix, ErrConflict, err)
	}
	return err
}
