package ledger

import (
	"context"
	"errors"
	"io"

	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

// Journal is fsjournal's [Ledger]: a journal and the store under it.
type Journal struct {
	*journalfs.Journal
	db *persist.DB
}

// OpenJournal opens a journal that takes activities of any age.
func OpenJournal(dir string) (*Journal, error) {
	db, err := persist.Open(dir, nil)
	if err != nil {
		return nil, err
	}
	j, err := journalfs.Open(db, &journalfs.Options{MaxAge: -1})
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &Journal{j, db}, nil
}

// Record implements [Ledger].
func (j *Journal) Record(a journalfs.Activity) error {
	_, err := j.Journal.Record(context.Background(), a)
	return err
}

// Import implements [Ledger].
func (j *Journal) Import(r io.Reader) error {
	var refused error
	_, err := j.Journal.Import(context.Background(), r, &journalfs.ImportOptions{
		OnRefused: func(row *journalfs.RowError) { refused = row },
	})
	return errors.Join(err, refused)
}

// Replay implements [Ledger].
func (j *Journal) Replay(member string) (sum Sum, _ error) {
	for e, err := range j.Read(context.Background(), journalfs.Filter{Member: member}) {
		if err != nil {
			return sum, err
		}
		sum = sum.Plus(e.Quantity)
	}
	return sum, nil
}

// ByVerb implements [Ledger].
func (j *Journal) ByVerb() (map[string]Sum, error) {
	totals, err := j.TotalsBy(context.Background(), journalfs.Filter{}, journalfs.ByVerb)
	sums := map[string]Sum{}
	for _, t := range totals {
		sums[t.Group] = Sum{t.Count, t.Quantity}
	}
	return sums, err
}

// Close closes the journal and its store.
func (j *Journal) Close() error { return errors.Join(j.Journal.Close(), j.db.Close()) }
