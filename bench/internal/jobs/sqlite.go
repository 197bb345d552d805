package jobs

import (
	"database/sql"

	"github.com/fsjournal/fsjournal/bench/internal/sqlite"
)

// SQLite has a row for each job, and no index but the row's number.
var SQLite = Engine{"sqlite", func(dir string) (_ Queue, err error) {
	t := new(table)
	t.DB, err = sqlite.Open(dir, 64<<20, `
		CREATE TABLE IF NOT EXISTS jobs (id INTEGER PRIMARY KEY, value BLOB, attempts INTEGER DEFAULT 0, held INTEGER DEFAULT 0)`,
		map[**sql.Stmt]string{
			&t.put:   "INSERT INTO jobs (value) VALUES (?)",
			&t.take:  "UPDATE jobs SET attempts = attempts + 1, held = 1 WHERE id = (SELECT id FROM jobs WHERE NOT held ORDER BY id LIMIT 1) RETURNING id, value",
			&t.ack:   "DELETE FROM jobs WHERE id = ?",
			&t.count: "SELECT count(*) FROM jobs",
		})
	return t, err
}}

type table struct {
	sqlite.DB
	put, take, ack, count *sql.Stmt
}

func (t *table) Put(value []byte) error {
	_, err := t.put.Exec(value)
	return err
}

func (t *table) Do() (value []byte, err error) {
	var id int64
	if err := t.take.QueryRow().Scan(&id, &value); err != nil {
		return nil, err
	}
	_, err = t.ack.Exec(id)
	return value, err
}

func (t *table) Len() (n int, err error) {
	err = t.count.QueryRow().Scan(&n)
	return n, err
}
