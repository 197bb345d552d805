package persist

import (
	"context"
	"errors"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// Update stores what fn makes of a key's value, holding the key's [Lock] from the
// read to the write. For an absent key, fn gets an Object that does not exist.
// It runs again if a plain write or an edit by hand came between. Fn may update
// other keys. While more Updates are running than file descriptors can be spared
// for, fn also runs again if another process has locked or updated the key.
//
// The value keeps its extension where that suits it; a json.RawMessage that
// replaces MessagePack is converted, keeping the old value's bytes, times and map
// keys what they were. If fn returns [ErrNoChange], Update writes nothing and
// returns the version that fn was given. Any other error of fn is returned as it is.
func (db *DB) Update(ctx context.Context, class, key string, fn func(Object) (any, error), opts ...WriteOption) (Version, error) {
	return db.update(ctx, class, key, func(tx *Tx, old Object) (Version, error) {
		value, err := fn(old)
		if err != nil {
			return Version{}, err
		}
		return tx.Store(ctx, class, key, value, append([]WriteOption{keepFormat(old)}, opts...)...)
	})
}

// updater writes a key, given its value.
type updater func(tx *Tx, old Object) (Version, error)

// update is [Tx.update] in a transaction of its own, which holds the key's lock.
func (db *DB) update(ctx context.Context, class, key string, change updater) (result Version, err error) {
	k, err := validKey(class, key)
	if err != nil {
		return Version{}, err
	}
	written, err := db.transact(ctx, k, func(tx *Tx) (err error) {
		result, err = tx.update(ctx, class, key, change)
		return err
	})
	if len(written) > 0 {
		result = written[0]
	} else if err != nil {
		result = Version{}
	}
	return result, err
}

func (tx *Tx) update(ctx context.Context, class, key string, change updater) (Version, error) {
	old, err := tx.Get(ctx, class, key)
	if ignoreAbsence(err) != nil {
		return Version{}, err
	}
	v, err := change(tx, old)
	if errors.Is(err, ErrNoChange) {
		return old.Version, nil
	}
	return v, err
}

func ignoreAbsence(err error) error { return vfs.Ignore(err, ErrNotFound) }
