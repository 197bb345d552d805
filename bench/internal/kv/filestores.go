package kv

import (
	"bytes"
	"context"
	"path/filepath"

	"github.com/ipfs/go-datastore"
	flatfs "github.com/ipfs/go-ds-flatfs"
	"github.com/peterbourgon/diskv/v3"
)

// diskvStore flushes each file but cannot be made to flush its folder, so it
// is less durable than the rest.
type diskvStore struct {
	*diskv.Diskv
	sync bool
}

func openDiskv(dir string, o Options) (Store, error) {
	return diskvStore{diskv.New(diskv.Options{
		BasePath: filepath.Join(dir, Class), TempDir: filepath.Join(dir, "tmp"), CacheSizeMax: uint64(o.Cache),
	}), !o.Loading}, nil
}

func (s diskvStore) Put(key string, value []byte) error {
	return s.WriteStream(key, bytes.NewReader(value), s.sync)
}

func (s diskvStore) Get(key string) ([]byte, error) { return s.Read(key) }
func (diskvStore) Close() error                     { return nil }

type flatfsStore struct{ *flatfs.Datastore }

// openFlatfs uses 16 shards: more would only add folders to make and flush.
func openFlatfs(dir string, o Options) (Store, error) {
	ds, err := flatfs.CreateOrOpen(dir, flatfs.NextToLast(1), !o.Loading)
	return flatfsStore{ds}, err
}

func (s flatfsStore) Put(key string, value []byte) error {
	return s.Datastore.Put(context.Background(), datastore.RawKey("/"+key), value)
}

func (s flatfsStore) Get(key string) ([]byte, error) {
	return s.Datastore.Get(context.Background(), datastore.RawKey("/"+key))
}
