// Package bank is a table of accounts with an index by owner, in fsjournal and in SQLite.
package bank

import "iter"

// Account is a row.
type Account struct {
	Owner           string
	Opened, Balance int64
	Note            string
}

// Bank is an open table. It is safe for concurrent use, and may be closed twice.
type Bank interface {
	// Add adds accounts under their keys, in one commit.
	Add(accounts iter.Seq2[string, Account]) error
	// Transfer reads two accounts, and moves 1 from the first to the second, in one transaction.
	Transfer(from, to string) error
	// Of returns an owner's accounts, oldest first.
	Of(owner string) ([]Account, error)
	Close() error
}

// Engine opens a bank in a directory.
type Engine struct {
	Name string
	Open func(dir string) (Bank, error)
}
