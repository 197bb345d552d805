package store

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/disk"
)

// newestIn returns the newest values in a feed's range at one moment, in byte
// order. Some may have expired.
func newestIn(ctx context.Context, feed *catalog.Feed) (newest []disk.Version, err error) {
	err = feed.Snapshot(ctx, func(versions []disk.Version) {
		if v := versions[len(versions)-1]; v.Live() {
			newest = append(newest, v)
		}
	})
	slices.SortFunc(newest, func(a, b disk.Version) int { return strings.Compare(a.Name, b.Name) })
	return newest, err
}

// Fetch returns the value of each key, all as they were at one moment.
func (s *Store) Fetch(ctx context.Context, keys []disk.Key) ([]Value, error) {
	var view catalog.View
	found := make([]catalog.Found, len(keys))
	return s.readSnapshot(ctx, func() ([]catalog.Found, error) { return found, s.Catalog.Lookup(ctx, &view, keys, found) })
}

// FetchLatest is Fetch that first waits for the keys' locks, and trusts no cache.
func (s *Store) FetchLatest(ctx context.Context, keys []disk.Key) ([]Value, error) {
	err := s.WhileOpenCancelable(ctx, func(ctx context.Context) error {
		for _, k := range keys {
			if err := s.awaitUnlocked(ctx, k); err != nil {
				return err
			}
		}
		if !s.ReadOnly {
			if err := s.Log.Sync(ctx); err != nil {
				return err
			}
		}
		for _, k := range keys {
			s.Catalog.MarkStale(k.Folder())
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return s.Fetch(ctx, keys)
}

// FetchRange returns the values in a range, in byte order, as they were at one moment.
func (s *Store) FetchRange(ctx context.Context, r catalog.Range) ([]Value, error) {
	feed := s.Catalog.Subscribe(r)
	defer feed.Close()
	values, err := s.readSnapshot(ctx, func() ([]catalog.Found, error) {
		newest, err := newestIn(ctx, feed)
		found := make([]catalog.Found, len(newest))
		for i, v := range newest {
			found[i].Version = v
		}
		return found, err
	})
	return slices.DeleteFunc(values, func(v Value) bool { return !v.Live() }), err
}

// readSnapshot reads the versions that snapshot returns. If GC removes any of them
// first, it takes a later snapshot, and reads only what has changed.
func (s *Store) readSnapshot(ctx context.Context, snapshot func() ([]catalog.Found, error)) ([]Value, error) {
	if err := s.enter(ctx); err != nil {
		return nil, err
	}
	defer s.leave()
	var read map[disk.Version]catalog.Content
	for {
		found, err := snapshot()
		if err != nil {
			return nil, err
		}
		values, whole := make([]Value, len(found)), true
		for i, f := range found {
			live, err := s.Live(f.Version)
			if err := errors.Join(err, ctx.Err()); err != nil {
				return nil, err
			}
			values[i].Key = f.Key
			if !live {
				continue
			}
			data, ok := read[f.Version]
			delete(read, f.Version) // a key that is asked for twice gets two copies
			if !ok {
				data, err = s.Catalog.Value(f)
			}
			switch {
			case errors.Is(err, fs.ErrNotExist):
				whole = false
			case err != nil:
				return nil, err
			default:
				values[i] = Value{f.Version, data}
			}
		}
		if whole {
			return values, nil
		}
		read = make(map[disk.Version]catalog.Content, len(values))
		for _, v := range values {
			read[v.Version] = v.Content
		}
	}
}
