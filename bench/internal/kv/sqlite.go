package kv

import (
	"database/sql"
	"errors"

	"github.com/fsjournal/fsjournal/bench/internal/sqlite"
)

type sqliteStore struct {
	sqlite.DB
	put, get, keys *sql.Stmt
}

func openSQLite(dir string, o Options) (_ Store, err error) {
	schema := "CREATE TABLE IF NOT EXISTS kv (key TEXT PRIMARY KEY, value BLOB)"
	if o.ValueSize < 1024 { // larger rows are quicker outside the key's tree
		schema += " WITHOUT ROWID"
	}
	s := new(sqliteStore)
	s.DB, err = sqlite.Open(dir, o.Cache, schema, map[**sql.Stmt]string{
		&s.put:  "INSERT INTO kv VALUES (?, ?) ON CONFLICT DO UPDATE SET value = excluded.value",
		&s.get:  "SELECT value FROM kv WHERE key = ?",
		&s.keys: "SELECT key FROM kv WHERE key >= ? AND key < ? ORDER BY key",
	})
	return s, err
}

func (s *sqliteStore) Put(key string, value []byte) error { return s.PutAll([]Pair{{key, value}}) }

func (s *sqliteStore) PutAll(pairs []Pair) error {
	return s.ExecAll(s.put, len(pairs), func(i int) []any { return []any{pairs[i].Key, pairs[i].Value} })
}

func (s *sqliteStore) Get(key string) (value []byte, err error) {
	err = s.get.QueryRow(key).Scan(&value)
	return value, err
}

func (s *sqliteStore) Keys(prefix string) (keys []string, err error) {
	err = sqlite.Each(s.keys, func(rows *sql.Rows) error {
		keys = append(keys, "")
		return rows.Scan(&keys[len(keys)-1])
	}, prefix, prefixEnd(prefix))
	return keys, err
}

// Increment works the number out in Go, as an update by any function must.
func (s *sqliteStore) Increment(key string) error {
	tx, err := s.Begin()
	if err != nil {
		return err
	}
	var value []byte
	err = tx.Stmt(s.get).QueryRow(key).Scan(&value)
	if err == nil || errors.Is(err, sql.ErrNoRows) {
		value, err = successor(value)
	}
	if err == nil {
		_, err = tx.Stmt(s.put).Exec(key, value)
	}
	if err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}
