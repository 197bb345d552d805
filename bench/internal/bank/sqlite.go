package bank

import (
	"database/sql"
	"errors"
	"iter"

	"github.com/fsjournal/fsjournal/bench/internal/sqlite"
)

// SQLite has a column for each field.
var SQLite = Engine{"sqlite", func(dir string) (_ Bank, err error) {
	t := new(sqlTable)
	t.DB, err = sqlite.Open(dir, 64<<20, `
		CREATE TABLE IF NOT EXISTS accounts (key TEXT PRIMARY KEY, owner TEXT, opened INTEGER, balance INTEGER, note TEXT);
		CREATE INDEX IF NOT EXISTS by_owner ON accounts (owner, opened)`, map[**sql.Stmt]string{
		&t.insert: "INSERT INTO accounts VALUES (?, ?, ?, ?, ?)",
		&t.get:    "SELECT balance FROM accounts WHERE key = ?",
		&t.set:    "UPDATE accounts SET balance = ? WHERE key = ?",
		&t.of:     "SELECT owner, opened, balance, note FROM accounts WHERE owner = ? ORDER BY opened",
	})
	return t, err
}}

type sqlTable struct {
	sqlite.DB
	insert, get, set, of *sql.Stmt
}

func (t *sqlTable) Add(accounts iter.Seq2[string, Account]) error {
	var rows [][]any
	for key, a := range accounts {
		rows = append(rows, []any{key, a.Owner, a.Opened, a.Balance, a.Note})
	}
	return t.ExecAll(t.insert, len(rows), func(i int) []any { return rows[i] })
}

func (t *sqlTable) Transfer(from, to string) error {
	tx, err := t.Begin()
	if err != nil {
		return err
	}
	add := func(key string, amount int64) error {
		var balance int64
		if err := tx.Stmt(t.get).QueryRow(key).Scan(&balance); err != nil {
			return err
		}
		_, err := tx.Stmt(t.set).Exec(balance+amount, key)
		return err
	}
	if err := errors.Join(add(from, -1), add(to, 1)); err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}

func (t *sqlTable) Of(owner string) (accounts []Account, err error) {
	err = sqlite.Each(t.of, func(rows *sql.Rows) error {
		var a Account
		err := rows.Scan(&a.Owner, &a.Opened, &a.Balance, &a.Note)
		accounts = append(accounts, a)
		return err
	}, owner)
	return accounts, err
}
