package persist

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
)

// Get returns a key's value, or a [NotFoundError].
func (db *DB) Get(ctx context.Context, class, key string) (Object, error) {
	k, err := validKey(class, key)
	if err != nil {
		return Object{}, err
	}
	if err := db.enter(ctx); err != nil {
		return Object{}, err
	}
	defer db.leave()
	var object Object
	err = db.withNewest(ctx, k, func(found catalog.Found) error {
		data, err := db.catalog.Value(found)
		object = db.object(found.Version, data)
		return err
	})
	if err != nil {
		return Object{Version: Version{Class: k.Class, Key: k.Name}}, err
	}
	return object, nil
}

func (db *DB) object(v disk.Version, data []byte) Object { return Object{versionOf(v), data, db.dir} }

// withNewest calls read with a key's value, and again if GC took that file first.
func (db *DB) withNewest(ctx context.Context, k disk.Key, read func(catalog.Found) error) error {
	var view catalog.View
	for {
		var found [1]catalog.Found
		if err := db.catalog.Lookup(ctx, &view, []disk.Key{k}, found[:]); err != nil {
			return err
		}
		live, err := db.live(found[0].Version)
		if err != nil {
			return err
		} else if !live {
			return db.notFound(found[0].Version)
		}
		if err := read(found[0]); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
}

// live reports whether a key whose newest version is v has a value now.
func (db *DB) live(v disk.Version) (bool, error) {
	if !v.Live() {
		return false, nil
	}
	policy, err := db.settings.Of(v.Class)
	return policy.Expire == 0 || !policy.Expired(v, db.now()), err
}

func (db *DB) notFound(newest disk.Version) error {
	notFound := &NotFoundError{Class: newest.Class, Key: newest.Name}
	if newest.Ext == keys.Moved {
		target, _, err := db.catalog.ReadFile(newest)
		if vfs.Ignore(err, fs.ErrNotExist) != nil {
			return err
		}
		notFound.MovedTo = string(target)
	}
	return notFound
}

// Fetch returns one Object for each key, in order, all as they were at one
// moment. An absent key is no error: see [Object.Exists].
func (db *DB) Fetch(ctx context.Context, class string, keys ...string) (objects []Object, err error) {
	valid, err := validKeys(class, keys)
	if err != nil {
		return nil, err
	}
	err = db.during(ctx, func() (err error) {
		objects, err = db.fetch(ctx, valid)
		return err
	})
	return objects, err
}

func (db *DB) fetch(ctx context.Context, keys []disk.Key) ([]Object, error) {
	var view catalog.View
	found := make([]catalog.Found, len(keys))
	return db.readTogether(ctx, func() ([]catalog.Found, error) { return found, db.catalog.Lookup(ctx, &view, keys, found) })
}

// readTogether reads the versions of one moment. If GC takes any of them first,
// it asks for a later moment, and reads only what has changed.
func (db *DB) readTogether(ctx context.Context, moment func() ([]catalog.Found, error)) ([]Object, error) {
	var read map[Version][]byte
	for {
		found, err := moment()
		if err != nil {
			return nil, err
		}
		objects, whole := make([]Object, len(found)), true
		for i, f := range found {
			live, err := db.live(f.Version)
			if err := errors.Join(err, ctx.Err()); err != nil {
				return nil, err
			}
			objects[i].Version = versionOf(disk.Version{Key: f.Key})
			if !live {
				continue
			}
			data, ok := read[versionOf(f.Version)]
			if ok {
				delete(read, versionOf(f.Version)) // a key asked for twice gets two copies
			} else if data, err = db.catalog.Value(f); errors.Is(err, fs.ErrNotExist) {
				whole = false
				continue
			} else if err != nil {
				return nil, err
			}
			objects[i] = db.object(f.Version, data)
		}
		if whole {
			return objects, nil
		}
		read = make(map[Version][]byte, len(objects))
		for _, o := range objects {
			read[o.Version] = o.Data
		}
	}
}

// FetchLatest is [DB.Fetch] that first waits for whoever holds the keys' locks,
// and trusts no cache: it lists their folders and reads their files afresh.
func (db *DB) FetchLatest(ctx context.Context, class string, keys ...string) (objects []Object, err error) {
	valid, err := validKeys(class, keys)
	if err != nil {
		return nil, err
	}
	err = db.patiently(ctx, func(ctx context.Context) (err error) {
		for _, k := range valid {
			if err := db.awaitUnlocked(ctx, k); err != nil {
				return err
			}
		}
		if !db.opts.ReadOnly {
			if err := db.log.Sync(ctx); err != nil {
				return err
			}
		}
		for _, k := range valid {
			db.catalog.Distrust(k.Folder())
		}
		objects, err = db.fetch(ctx, valid)
		return err
	})
	return objects, err
}

// FetchPrefix returns the value of every key that starts with prefix, in byte
// order, all as they were at one moment.
func (db *DB) FetchPrefix(ctx context.Context, class, prefix string) (objects []Object, err error) {
	if err := keys.CheckClass(class); err != nil {
		return nil, err
	}
	err = db.during(ctx, func() (err error) {
		feed := db.catalog.Subscribe(catalog.Range{Class: class, Prefix: prefix})
		defer feed.Close()
		objects, err = db.readTogether(ctx, func() ([]catalog.Found, error) {
			newest, err := newestIn(ctx, feed)
			found := make([]catalog.Found, len(newest))
			for i, v := range newest {
				found[i].Version = v
			}
			return found, err
		})
		return err
	})
	return slices.DeleteFunc(objects, func(o Object) bool { return !o.Exists() }), err
}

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

// everyKey returns the versions of every key in the store, oldest first, at one moment.
func (db *DB) everyKey(ctx context.Context) (all [][]disk.Version, err error) {
	feed := db.catalog.Subscribe(catalog.Range{})
	defer feed.Close()
	err = feed.Snapshot(ctx, func(versions []disk.Version) { all = append(all, versions) })
	return all, err
}
