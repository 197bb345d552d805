package persist

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
)

// History yields the versions of a key that are still kept, newest first,
// tombstones included. Later writes do not appear.
func (db *DB) History(ctx context.Context, class, key string) iter.Seq2[Version, error] {
	return func(yield func(Version, error) bool) {
		var versions []disk.Version
		k, err := validKey(class, key)
		if err == nil {
			err = db.store.WhileOpen(ctx, func() (err error) {
				versions, err = db.store.Catalog.Versions(ctx, k)
				return err
			})
		}
		if err != nil {
			yield(Version{}, err)
			return
		}
		for _, v := range slices.Backward(versions) {
			// Another process's GC may have been at work.
			info, err := db.store.Stat(ctx, v)
			if errors.Is(err, ErrCollected) {
				continue
			} else if err != nil {
				yield(Version{}, err)
				return
			}
			if !yield(editedVersion(v, db.store.Dir.EditedAt(v, info)), nil) {
				return
			}
		}
	}
}

// GetAt returns what a key held at time t, or a [NotFoundError] if it had no
// value then. It fails with [ErrCollected] unless it can be sure that GC has left
// that version: it never answers with another.
func (db *DB) GetAt(ctx context.Context, class, key string, t time.Time) (Object, error) {
	old, err := db.OpenAt(ctx, class, key, t)
	if err != nil {
		return Object{}, err
	}
	defer old.Close() //nolint:errcheck // it was only read
	return old.Object()
}

// Revert stores again what a key held at time t, with the errors of [DB.GetAt].
func (db *DB) Revert(ctx context.Context, class, key string, t time.Time, opts ...WriteOption) (Version, error) {
	old, err := db.OpenAt(ctx, class, key, t)
	if err != nil {
		return Version{}, err
	}
	defer old.Close() //nolint:errcheck // it was only read
	return db.Store(ctx, class, key, old, append([]WriteOption{Ext(old.Ext)}, opts...)...)
}
