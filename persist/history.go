package persist

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/gc"
	"github.com/fsjournal/fsjournal/internal/disk"
)

// History yields the versions of a key that are still kept, newest first,
// tombstones included. Later writes do not appear.
func (db *DB) History(ctx context.Context, class, key string) iter.Seq2[Version, error] {
	return func(yield func(Version, error) bool) {
		var versions []disk.Version
		k, err := validKey(class, key)
		if err == nil {
			err = db.during(ctx, func() (err error) {
				versions, err = db.catalog.Versions(ctx, k)
				return err
			})
		}
		if err != nil {
			yield(Version{}, err)
			return
		}
		for _, v := range slices.Backward(versions) {
			// Another process's GC may have been at work.
			if _, err := db.Stat(ctx, versionOf(v)); errors.Is(err, ErrCollected) {
				continue
			} else if err != nil {
				yield(Version{}, err)
				return
			}
			if !yield(versionOf(v), nil) {
				return
			}
		}
	}
}

// GetAt returns what a key held at time t, or a [NotFoundError] if it had no
// value then. It fails with [ErrCollected] unless it can be sure that GC has left
// that version: it never answers with another.
func (db *DB) GetAt(ctx context.Context, class, key string, t time.Time) (object Object, err error) {
	err = db.withVersionAt(ctx, class, key, t, func(v disk.Version) error {
		data, _, err := db.catalog.ReadFile(v)
		object = db.object(v, data)
		return err
	})
	if err != nil {
		return Object{}, err
	}
	return object, nil
}

func (db *DB) withVersionAt(ctx context.Context, class, key string, t time.Time, read func(disk.Version) error) error {
	k, err := validKey(class, key)
	if err != nil {
		return err
	}
	return db.during(ctx, func() error {
		v, live, err := db.versionAt(ctx, k, nanos(t))
		if err != nil {
			return err
		} else if !live {
			return db.notFound(v)
		}
		err = read(v)
		if errors.Is(err, fs.ErrNotExist) {
			return keyError(k, ErrCollected)
		}
		return err
	})
}

func (db *DB) versionAt(ctx context.Context, k disk.Key, t int64) (v disk.Version, live bool, err error) {
	v, newer, err := db.catalog.At(ctx, k, t)
	if err != nil {
		return v, false, err
	}
	policy, err := db.settings.Of(k.Class)
	if err != nil {
		return v, false, err
	}
	if !db.historyIntact(policy, v, newer, t) {
		return v, false, keyError(k, ErrCollected)
	}
	return v, v.Live() && !policy.Expired(v, t), nil
}

// historyIntact is [gc.Policy.HistoryIntact] by what GC has done, and by the latest clock
// that it has gone by: ours may have been set back since.
func (db *DB) historyIntact(policy gc.Policy, v disk.Version, newer int, t int64) bool {
	collected, _ := db.log.Horizons()
	return t >= collected || policy.HistoryIntact(v, newer, t, max(db.now(), db.log.LastTime()+1))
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
