package persist

import (
	"context"
	"errors"
	"time"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/disk"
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
	return db.update(ctx, class, key, func(old Object, b *Batch) error {
		value, err := fn(old)
		b.Store(class, key, value, append([]WriteOption{keepFormat(old)}, opts...)...)
		return err
	})
}

// update commits the batch that fill makes from a key's value, and returns the
// version of its first operation. It starts again if that value, or anything
// else that the batch assumes, has changed.
func (db *DB) update(ctx context.Context, class, key string, fill func(Object, *Batch) error) (Version, error) {
	k, err := validKey(class, key)
	if err != nil {
		return Version{}, err
	}
	lock, err := db.lockForUpdate(ctx, k)
	if err != nil {
		return Version{}, err
	}
	defer lock.Unlock() //nolint:errcheck // no failure here changes the write's outcome

	for {
		if lock.holds(func(l *keyLock) bool { return l.file == nil }) {
			// Whoever holds the lock file goes first.
			if err := db.patiently(ctx, func(ctx context.Context) error { return db.awaitLockFile(ctx, k) }); err != nil {
				return Version{}, err
			}
		}
		old, file, err := db.readAfresh(ctx, k)
		if err != nil {
			return Version{}, err
		}
		var b Batch
		b.assume(old.Version)
		if err := fill(old, &b); errors.Is(err, ErrNoChange) {
			return old.Version, nil
		} else if err != nil {
			return Version{}, err
		}
		if edited, err := db.editedSince(ctx, old, file); err != nil {
			return Version{}, err
		} else if edited {
			continue
		}
		if versions, err := lock.Commit(ctx, &b); err == nil {
			return versions[0], nil
		} else if !errors.Is(err, errOutdated) {
			return Version{}, err
		}
	}
}

// descriptorWait is how long an Update waits for a descriptor for its lock file.
const descriptorWait = 100 * time.Millisecond

func (db *DB) lockForUpdate(ctx context.Context, k disk.Key) (*Lock, error) {
	return db.newLock(ctx, k.Class, func(ctx context.Context, l *Lock) error {
		key, err := db.lockMutex(ctx, k, true)
		if err != nil {
			return err
		}
		l.keys = append(l.keys, key)
		err = key.lockFileIfSpare(ctx, descriptorWait)
		if key.file == nil {
			db.keyMutexes.markFileless(k)
		}
		return err
	})
}

// readAfresh goes past the cache, which may not have heard of an edit yet.
func (db *DB) readAfresh(ctx context.Context, k disk.Key) (object Object, file vfs.Info, err error) {
	err = db.during(ctx, func() error {
		return db.withNewest(ctx, k, func(found catalog.Found) (err error) {
			object = db.object(found.Version, nil)
			object.Data, file, err = db.catalog.ReadFile(found.Version)
			return err
		})
	})
	if errors.Is(err, ErrNotFound) {
		return Object{Version: versionOf(disk.Version{Key: k})}, file, nil
	}
	return object, file, err
}

func (db *DB) editedSince(ctx context.Context, o Object, file vfs.Info) (bool, error) {
	if !o.Exists() {
		return false, nil
	}
	now, err := db.Stat(ctx, o.Version)
	if err != nil {
		return true, vfs.Ignore(err, ErrCollected)
	}
	return now.Size() != file.Size || now.ModTime().UnixNano() != file.ModTime, nil
}
