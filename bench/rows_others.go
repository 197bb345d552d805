package main

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/fsjournal/fsjournal/bench/internal/harness"
	"github.com/fsjournal/fsjournal/bench/internal/ledger"
	"github.com/fsjournal/fsjournal/persist"
)

// chore is a piece of work that has no peer, and is only to grow no faster than its size.
type chore struct {
	name, about string
	at          func(n int) harness.Contestant
}

// entriesPerKey makes the journal's chores take about as long as the store's.
const entriesPerKey = 30

func (s scale) otherRows() []harness.Row {
	var rows []harness.Row
	add := func(prefix string, n int, chores ...chore) {
		for _, c := range chores {
			rows = append(rows, growth(prefix+c.name, c.about, n, c.at))
		}
	}
	keys, entries := 10*s.chore, 10*s.chore*entriesPerKey
	add("others-", keys, storeChores...)
	add("others-", keys, surveys...)
	add("others-cmd-", keys, surveyCommands...)
	add("others-", entries, journalChores...)
	for _, j := range transfers {
		add("others-", keys, j.throughAPI())
		add("others-cmd-", keys, j.throughCommand())
	}
	add("others-cmd-", keys, s.storeCommands()...)
	add("others-cmd-", entries, journalCommands...)
	slices.SortStableFunc(rows, func(a, b harness.Row) int { return cmp.Compare(a.Name, b.Name) })
	return rows
}

// timeDB times n operations' worth of work on a store, with its Open and Close.
func timeDB(t *harness.Trial, dir string, n int, work func(*persist.DB) error) error {
	return t.Time(t.Once(n, func() error { return withDB(dir, work) }))
}

func timeJournal(t *harness.Trial, dir string, n int, work func(*ledger.Journal) error) error {
	return t.Time(t.Once(n, func() error { return with(ledger.OpenJournal(dir))(work) }))
}

// lineCounter is a writer that keeps only the number of lines. Anything more would count as the work's time and memory.
type lineCounter int

func (c *lineCounter) Write(p []byte) (int, error) {
	*c += lineCounter(bytes.Count(p, []byte{'\n'}))
	return len(p), nil
}
