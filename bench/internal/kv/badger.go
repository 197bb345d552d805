package kv

import (
	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
)

type badgerStore struct{ *badger.DB }

// openBadger turns compression off, as the values do not compress. Tables are
// then read in place, and badger is quickest with no block cache.
func openBadger(dir string, o Options) (Store, error) {
	db, err := badger.Open(badger.DefaultOptions(dir).
		WithSyncWrites(!o.Loading).WithCompactL0OnClose(o.Loading).
		WithCompression(options.None).WithBlockCacheSize(0).
		WithDetectConflicts(false).WithMetricsEnabled(false).WithLoggingLevel(badger.ERROR))
	return badgerStore{db}, err
}

func (s badgerStore) Put(key string, value []byte) error { return s.PutAll([]Pair{{key, value}}) }

func (s badgerStore) PutAll(pairs []Pair) error {
	return s.Update(func(tx *badger.Txn) error { return setAll(pairs, tx.Set) })
}

func (s badgerStore) Get(key string) (value []byte, err error) {
	err = s.View(func(tx *badger.Txn) error {
		item, err := tx.Get([]byte(key))
		if err == nil {
			value, err = item.ValueCopy(nil)
		}
		return err
	})
	return value, err
}

func (s badgerStore) Keys(prefix string) (keys []string, err error) {
	err = s.View(func(tx *badger.Txn) error {
		it := tx.NewIterator(badger.IteratorOptions{Prefix: []byte(prefix)})
		defer it.Close()
		for it.Rewind(); it.Valid(); it.Next() {
			keys = append(keys, string(it.Item().Key()))
		}
		return nil
	})
	return keys, err
}
