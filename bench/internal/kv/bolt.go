package kv

import (
	"bytes"
	"errors"
	"io/fs"
	"path/filepath"
	"time"

	"go.etcd.io/bbolt"
)

var bucket = []byte(Class)

type bolt struct {
	*bbolt.DB
	write func(func(*bbolt.Tx) error) error
}

func openBolt(dir string, o Options) (Store, error) { return newBolt(dir, o) }

// openBoltBatch has goroutines share transactions, each closed as soon as all
// the writers have joined it.
func openBoltBatch(dir string, o Options) (Store, error) {
	s, err := newBolt(dir, o)
	if err != nil {
		return nil, err
	}
	s.write, s.MaxBatchSize, s.MaxBatchDelay = s.Batch, o.Writers, time.Millisecond
	return s, nil
}

func newBolt(dir string, o Options) (*bolt, error) {
	db, err := bbolt.Open(filepath.Join(dir, "bolt.db"), 0o600, &bbolt.Options{
		NoFreelistSync: true, FreelistType: bbolt.FreelistMapType, NoSync: o.Loading,
	})
	if err != nil {
		return nil, err
	}
	if err := db.Update(func(tx *bbolt.Tx) error {
		_, err := tx.CreateBucketIfNotExists(bucket)
		return err
	}); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &bolt{db, db.Update}, nil
}

func (s *bolt) Put(key string, value []byte) error { return s.PutAll([]Pair{{key, value}}) }

func (s *bolt) PutAll(pairs []Pair) error {
	return s.write(func(tx *bbolt.Tx) error { return setAll(pairs, tx.Bucket(bucket).Put) })
}

func (s *bolt) Get(key string) (value []byte, err error) {
	err = s.View(func(tx *bbolt.Tx) error {
		value = bytes.Clone(tx.Bucket(bucket).Get([]byte(key)))
		if value == nil {
			return fs.ErrNotExist
		}
		return nil
	})
	return value, err
}

func (s *bolt) Keys(prefix string) (keys []string, err error) {
	err = s.View(func(tx *bbolt.Tx) error {
		c, start := tx.Bucket(bucket).Cursor(), []byte(prefix)
		for k, _ := c.Seek(start); k != nil && bytes.HasPrefix(k, start); k, _ = c.Next() {
			keys = append(keys, string(k))
		}
		return nil
	})
	return keys, err
}
