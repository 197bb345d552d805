// Package ledger gives the activity journal and an SQLite table one interface.
// Each has made an activity durable when the call that adds it returns.
package ledger

import (
	"io"

	"github.com/fsjournal/fsjournal/bench/internal/harness"
	"github.com/fsjournal/fsjournal/journalfs"
)

// Sum is a number of activities and their total quantity.
type Sum struct{ Count, Quantity int64 }

// Plus returns the sum with one more activity.
func (s Sum) Plus(quantity int64) Sum { return Sum{s.Count + 1, s.Quantity + quantity} }

// Ledger is a journal of activities. It is safe for concurrent use.
type Ledger interface {
	Record(journalfs.Activity) error
	// Import adds the activities in JSON Lines.
	Import(io.Reader) error
	// Replay reads a member's entries, or for "" all, whole and in order.
	Replay(member string) (Sum, error)
	ByVerb() (map[string]Sum, error)
	Close() error
}

// Engine is a kind of ledger.
type Engine struct {
	Name string
	Open func(dir string) (Ledger, error)
}

// The contestants.
var (
	FSJournal     = Engine{harness.Subject, func(dir string) (Ledger, error) { return OpenJournal(dir) }}
	SQLite        = Engine{"sqlite", func(dir string) (Ledger, error) { return openTable(dir) }}
	SQLiteGrouped = Engine{"sqlite-grouped", openGroupedTable}
)
