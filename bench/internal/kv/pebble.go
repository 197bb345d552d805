package kv

import (
	"bytes"
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"
)

type pebbleStore struct {
	db      *pebble.DB
	loading bool
}

type errorsOnly struct{ pebble.Logger }

func (errorsOnly) Infof(string, ...any) {}

func openPebble(dir string, o Options) (Store, error) {
	const memTable = 16 << 20
	options := &pebble.Options{
		CacheSize:          o.Cache + 2*memTable, // memtables are charged to the cache
		MemTableSize:       memTable,
		FormatMajorVersion: pebble.FormatNewest,
		Logger:             errorsOnly{pebble.DefaultLogger},
	}
	// The other levels inherit these. The values do not compress.
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	options.Levels[0].Compression = func() *sstable.CompressionProfile { return sstable.NoCompression }
	db, err := pebble.Open(dir, options)
	return pebbleStore{db, o.Loading}, err
}

func (s pebbleStore) Put(key string, value []byte) error {
	return s.db.Set([]byte(key), value, pebble.Sync)
}

func (s pebbleStore) PutAll(pairs []Pair) error {
	b := s.db.NewBatch()
	err := setAll(pairs, func(key, value []byte) error { return b.Set(key, value, nil) })
	if err == nil {
		err = b.Commit(pebble.Sync)
	}
	return errors.Join(err, b.Close())
}

func (s pebbleStore) Get(key string) ([]byte, error) {
	value, held, err := s.db.Get([]byte(key))
	if err != nil {
		return nil, err
	}
	value = bytes.Clone(value)
	return value, held.Close()
}

func (s pebbleStore) Keys(prefix string) ([]string, error) {
	it, err := s.db.NewIter(&pebble.IterOptions{LowerBound: []byte(prefix), UpperBound: []byte(prefixEnd(prefix))})
	if err != nil {
		return nil, err
	}
	var keys []string
	for it.First(); it.Valid(); it.Next() {
		keys = append(keys, string(it.Key()))
	}
	return keys, it.Close()
}

// Close leaves a fixture fully compacted, the shape that reads fastest.
func (s pebbleStore) Close() error {
	var err error
	if s.loading {
		err = s.db.Compact(context.Background(), []byte{0}, []byte(prefixEnd("")), true)
	}
	return errors.Join(err, s.db.Close())
}
