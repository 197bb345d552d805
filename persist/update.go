package persist

import (
	"context"
	"errors"

	"github.com/fsjournal/fsjournal/internal/store"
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
	return db.update(ctx, class, key, func(old Object, b *updateBatch) error {
		value, err := fn(old)
		b.Store(class, key, value, append([]WriteOption{keepFormat(old)}, opts...)...)
		return err
	})
}

// updateBatch is a batch together with the state that it was worked out from.
type updateBatch struct {
	Batch
	store.Preconditions
}

func (b *updateBatch) assume(v Version) { b.Assume(v.file()) }

// update commits the batch that fill makes from a key's value, and returns the
// version of its first operation. It starts again if that value, or anything
// else that the batch assumes, has changed.
func (db *DB) update(ctx context.Context, class, key string, fill func(Object, *updateBatch) error) (result Version, err error) {
	k, err := validKey(class, key)
	if err != nil {
		return Version{}, err
	}
	err = db.store.Update(ctx, k, func(old store.Value, p store.Preconditions) error {
		b := updateBatch{Preconditions: p}
		if err := fill(db.object(old), &b); errors.Is(err, ErrNoChange) {
			result = editedVersion(old.Version, old.Edited)
			return nil
		} else if err != nil {
			return err
		}
		versions, err := db.commit(ctx, &b.Batch, b.Preconditions)
		if err == nil {
			result = versions[0]
		}
		return err
	})
	return result, err
}
