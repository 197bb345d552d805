package persist

import (
	"context"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/keys"
)

// Get returns a key's value, or a [NotFoundError].
func (db *DB) Get(ctx context.Context, class, key string) (Object, error) {
	k, err := validKey(class, key)
	if err != nil {
		return Object{}, err
	}
	value, err := db.store.Get(ctx, k)
	if err != nil {
		return Object{Version: Version{Class: k.Class, Key: k.Name}}, err
	}
	return db.object(value), nil
}

// object fills in its result in place, since copying versions is a large part of a cached read.
func (db *DB) object(v store.Value) (o Object) {
	o.set(&v.Version, v.Edited)
	if v.Ext != "" {
		o.Data, o.dir = v.Data, db.store.Dir
	}
	return o
}

func (db *DB) objects(values []store.Value, err error) ([]Object, error) {
	if err != nil {
		return nil, err
	}
	objects := make([]Object, len(values))
	for i, v := range values {
		objects[i] = db.object(v)
	}
	return objects, nil
}

// Fetch returns one Object for each key, in order, all as they were at one
// moment. An absent key is no error: see [Object.Exists].
func (db *DB) Fetch(ctx context.Context, class string, keys ...string) ([]Object, error) {
	valid, err := validKeys(class, keys)
	if err != nil {
		return nil, err
	}
	return db.objects(db.store.Fetch(ctx, valid))
}

// FetchLatest is [DB.Fetch] that first waits for whoever holds the keys' locks,
// and trusts no cache: it lists their folders and reads their files afresh.
func (db *DB) FetchLatest(ctx context.Context, class string, keys ...string) ([]Object, error) {
	valid, err := validKeys(class, keys)
	if err != nil {
		return nil, err
	}
	return db.objects(db.store.FetchLatest(ctx, valid))
}

// FetchPrefix returns the value of every key that starts with prefix, in byte
// order, all as they were at one moment.
func (db *DB) FetchPrefix(ctx context.Context, class, prefix string) ([]Object, error) {
	if err := keys.CheckClass(class); err != nil {
		return nil, err
	}
	return db.objects(db.store.FetchRange(ctx, catalog.Range{Class: class, Prefix: prefix}))
}
