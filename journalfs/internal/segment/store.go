// Package segment reads the journal's files: the manifest, the packs that it lists, and the recent files.
//
// A [View] is a snapshot that contains every completed write. A missing or unreadable entry is a [DamageError]
// and is never skipped. Indexes are derived data, and are rebuilt when they do not match their pack.
package segment

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fsjournal/fsjournal/persist"
)

// Store caches the latest [View] of a journal.
type Store struct {
	*Keyspace
	Life context.Context // ends when the journal is closed

	latest  atomic.Pointer[View]
	loading sync.Mutex
}

// WithView calls fn with the current view. If fn returns a [StaleError], it reloads and calls fn again.
func (s *Store) WithView(ctx context.Context, fn func(*View) error) error {
	const maxFutileTries = 3
	v, err := s.Current(ctx)
	for futile := 0; err == nil; {
		err = fn(v)
		stale, ok := errors.AsType[*StaleError](err)
		if !ok {
			break
		}
		before := v.ManifestFile.Version
		if v, err = s.Reload(ctx); err != nil {
			break
		}
		futile++
		if stale.progress || !sameVersion(before, v.ManifestFile.Version) {
			futile = 0
		} else if futile == maxFutileTries {
			return stale.Cause
		}
	}
	return err
}

// Current is Refresh, but fails once the journal is closed.
func (s *Store) Current(ctx context.Context) (*View, error) {
	if s.Life.Err() != nil {
		return nil, persist.ErrClosed
	}
	return s.Refresh(ctx)
}

// Refresh returns a view that contains every completed write. It usually reads only new appends, and makes no
// system call if there are none.
func (s *Store) Refresh(ctx context.Context) (*View, error) {
	for {
		v := s.latest.Load()
		if v == nil || time.Since(v.loaded) > recheckEvery {
			s.loading.Lock()
			if s.latest.Load() == v {
				defer s.loading.Unlock()
				return s.reloadLocked(ctx)
			}
			s.loading.Unlock() // another caller has just reloaded
			continue
		}
		next, err := s.readAppend(ctx, v)
		switch {
		case err != nil:
			return nil, err
		case next == nil:
			return s.Reload(ctx)
		case next == v:
			return v, nil
		}
		s.latest.CompareAndSwap(v, next)
	}
}

// Reload reads the manifest and all recent files again, and checks the open packs for changes.
func (s *Store) Reload(ctx context.Context) (*View, error) {
	s.loading.Lock()
	defer s.loading.Unlock()
	return s.reloadLocked(ctx)
}

// reloadLocked is Reload for a caller that holds s.loading.
func (s *Store) reloadLocked(ctx context.Context) (*View, error) {
	old := cmp.Or(s.latest.Load(), &View{})
	before, err := s.Fetch(ctx, ManifestKey)
	for err == nil {
		v, loadErr := s.readView(ctx, before, old)
		// Every change but an append replaces the manifest. If it is unchanged, the files
		// that were read are consistent, and a missing one is really lost.
		var after persist.Object
		after, err = s.Fetch(ctx, ManifestKey)
		if err == nil && sameVersion(before.Version, after.Version) {
			if loadErr == nil || errors.Is(loadErr, persist.ErrDamaged) {
				s.latest.Store(v) // v is nil after damage, which discards the old view
			}
			return v, loadErr
		}
		before = after
	}
	return nil, err
}

// Publish replaces the cached view with one that has the caller's newest commit.
func (s *Store) Publish(old, next *View) { s.latest.CompareAndSwap(old, next) }
