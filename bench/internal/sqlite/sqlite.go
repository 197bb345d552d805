// Package sqlite opens SQLite at its fastest settings that lose no commit.
package sqlite

import (
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"

	_ "github.com/mattn/go-sqlite3" // the driver
)

// DB is one connection. Goroutines queue for it, which is quicker than sleeping
// on the database's lock.
type DB struct{ *sql.DB }

// Open opens the database in dir, applies a schema, and prepares each query
// into the variable that it is filed under.
func Open(dir string, cacheBytes int64, schema string, queries map[**sql.Stmt]string) (DB, error) {
	name := url.URL{
		Scheme: "file", Path: filepath.Join(dir, "sqlite.db"),
		RawQuery: "_journal_mode=WAL&_synchronous=FULL&_busy_timeout=60000&_txlock=immediate&_mutex=no",
	}
	db, err := sql.Open("sqlite3", name.String())
	if err != nil {
		return DB{}, err
	}
	db.SetMaxOpenConns(1)
	if _, err := db.Exec(fmt.Sprintf("PRAGMA cache_size=%d; PRAGMA mmap_size=%d; %s", -cacheBytes>>10, 1<<30, schema)); err != nil {
		return DB{}, errors.Join(err, db.Close())
	}
	for into, query := range queries {
		if *into, err = db.Prepare(query); err != nil {
			return DB{}, errors.Join(err, db.Close())
		}
	}
	return DB{db}, nil
}

// ExecAll runs a statement n times in one transaction.
func (db DB) ExecAll(stmt *sql.Stmt, n int, args func(i int) []any) error {
	if n == 1 {
		_, err := stmt.Exec(args(0)...)
		return err
	}
	tx, err := db.Begin()
	if err != nil {
		return err
	}
	stmt = tx.Stmt(stmt)
	for i := range n {
		if _, err := stmt.Exec(args(i)...); err != nil {
			return errors.Join(err, tx.Rollback())
		}
	}
	return tx.Commit()
}

// Each runs a query and calls fn on every row.
func Each(stmt *sql.Stmt, fn func(*sql.Rows) error, args ...any) error {
	rows, err := stmt.Query(args...)
	if err != nil {
		return err
	}
	for rows.Next() {
		if err := fn(rows); err != nil {
			return errors.Join(err, rows.Close())
		}
	}
	return rows.Err()
}
