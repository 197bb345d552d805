package kv

import (
	"context"

	"github.com/fsjournal/fsjournal/persist"
)

// Class is where fsjournal keeps the keys.
const Class = "values"

type fsjournal struct {
	*persist.DB
	put []persist.WriteOption
}

func openFSJournal(dir string, o Options) (Store, error) {
	db, err := persist.Open(dir, &persist.Options{CacheSize: o.Cache})
	s := fsjournal{DB: db}
	if o.Deferred {
		s.put = append(s.put, persist.Deferred())
	}
	return s, err
}

func (s fsjournal) Put(key string, value []byte) error {
	_, err := s.Store(context.Background(), Class, key, value, s.put...)
	return err
}

func (s fsjournal) PutAll(pairs []Pair) error {
	var b persist.Batch
	for _, p := range pairs {
		b.Store(Class, p.Key, p.Value)
	}
	_, err := s.Commit(context.Background(), &b)
	return err
}

func (s fsjournal) Get(key string) ([]byte, error) {
	o, err := s.DB.Get(context.Background(), Class, key)
	return o.Data, err
}

func (s fsjournal) Keys(prefix string) ([]string, error) {
	var keys []string
	for v, err := range s.Search(context.Background(), persist.Query{Class: Class, Prefix: prefix}) {
		if err != nil {
			return nil, err
		}
		keys = append(keys, v.Key)
	}
	return keys, nil
}

func (s fsjournal) Increment(key string) error {
	_, err := s.Update(context.Background(), Class, key, func(o persist.Object) (any, error) { return successor(o.Data) })
	return err
}

func (s fsjournal) Collect() error {
	_, err := s.GC(context.Background())
	return err
}
