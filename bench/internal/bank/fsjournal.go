package bank

import (
	"context"
	"errors"
	"iter"

	"github.com/fsjournal/fsjournal/persist"
)

var (
	// FSJournal is a [persist.Table].
	FSJournal = Engine{"fsjournal", func(dir string) (Bank, error) { return openTable(dir, false) }}
	// Deferred is the same with deferred files.
	Deferred = Engine{FSJournal.Name, func(dir string) (Bank, error) { return openTable(dir, true) }}
)

func openTable(dir string, deferred bool) (Bank, error) {
	db, err := persist.Open(dir, nil)
	if err != nil {
		return nil, err
	}
	accounts, err := persist.NewTable(db, &persist.TableOptions[Account]{Deferred: deferred, Indexes: map[string]persist.Index[Account]{
		"owner": {Fields: func(a Account) []any { return []any{a.Owner, a.Opened} }},
	}})
	return table{db, accounts}, err
}

type table struct {
	*persist.DB
	accounts *persist.Table[Account]
}

func (t table) Add(accounts iter.Seq2[string, Account]) error {
	var b persist.Batch
	for key, a := range accounts {
		b.Store(t.accounts.Class(), key, a)
	}
	_, err := t.Commit(context.Background(), &b)
	return err
}

func (t table) Transfer(from, to string) error {
	ctx := context.Background()
	return t.Transact(ctx, func(tx *persist.Tx) error {
		add := func(key string, amount int64) error {
			_, err := t.accounts.In(tx).Update(ctx, key, func(a Account, _ bool) (Account, error) {
				a.Balance += amount
				return a, nil
			})
			return err
		}
		return errors.Join(add(from, -1), add(to, 1))
	})
}

func (t table) Of(owner string) (accounts []Account, err error) {
	for row, err := range t.accounts.Find(context.Background(), persist.IndexQuery{Index: "owner", Equal: []any{owner}}) {
		if err != nil {
			return nil, err
		}
		accounts = append(accounts, row.Value)
	}
	return accounts, nil
}
