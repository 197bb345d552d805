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
	return db.update(ctx, class, key, func(tx *Tx, old Object, err error) error {
		if err != nil {
			return err
		}
		value, err := fn(old)
		if err == nil {
			_, err = tx.Store(ctx, class, key, value, append([]WriteOption{keepFormat(old)}, opts...)...)
		}
		return err
	})
}

// update runs a transaction that holds a key's lock, and returns the version of its first write. It gives
// change the key's value, or why that cannot be read.
func (db *DB) update(ctx context.Context, class, key string, change func(*Tx, Object, error) error) (result Version, err error) {
	k, err := validKey(class, key)
	if err != nil {
		return Version{}, err
	}
	written, err := db.transact(ctx, k, func(tx *Tx) error {
		old, err := tx.Get(ctx, class, key)
		result = old.Version
		return change(tx, old, ignoreAbsence(err))
	})
	switch {
	case errors.Is(err, ErrNoChange):
		return result, nil
	case err != nil:
		return Version{}, err
	}
	return written[0], nil
}

func ignoreAbsence(err error) error { return vfs.Ignore(err, ErrNotFound) }
