package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/bench/internal/harness"
)

// scale is how large the rows are. Each names its rows by the sizes that they have.
type scale struct {
	writes  int           // by a single durable writer
	batch   int           // keys per commit
	span    time.Duration // of a trial that reads
	soak    time.Duration // of a trial that must outlast background work
	keys    []int         // store sizes, each ten times the last
	hot     int           // the most keys that are read from the cache
	pages   int           // keys with values of 4 KiB
	entries int           // in a journal that SQLite holds too
	most    int           // in the largest journal, ten times the last
	stream  int           // bytes
	chore   int           // the smaller size of the "others" rows
}

var scales = map[string]scale{
	"tiny": {
		writes: 20, batch: 10, span: time.Millisecond, soak: 10 * time.Millisecond, keys: []int{100, 1000},
		hot: 100, pages: 100, entries: 600, most: 6000, stream: 2 << 20, chore: 4,
	},
	"quick": {
		writes: 800, batch: 1000, span: 100 * time.Millisecond, soak: 2500 * time.Millisecond, keys: []int{1e3, 1e4, 1e5},
		hot: 1e5, pages: 5000, entries: 1e5, most: 1e6, stream: 128 << 20, chore: 100,
	},
	"full": {
		writes: 2000, batch: 1000, span: 250 * time.Millisecond, soak: 6 * time.Second, keys: []int{1e3, 1e4, 1e5, 1e6},
		hot: 1e5, pages: 10_000, entries: 1e6, most: 1e7, stream: 1 << 30, chore: 500,
	},
}

// rows returns the whole suite, with rows on a file of activities if one is given.
func (s scale) rows(data string) ([]harness.Row, error) {
	rows := slices.Concat(s.applicationRows(), s.storeRows(), s.deferredRows(), s.readRows(), s.streamRows(), s.tableRows(), s.journalRows(), s.syncRows(), s.growthRows(), s.otherRows())
	if data == "" {
		return rows, nil
	}
	more, err := s.realRows(data)
	return append(rows, more...), err
}

// short spells a count for a row's name.
func short(n int) string {
	switch {
	case n%1e6 == 0:
		return fmt.Sprint(n/1e6, "M")
	case n%1e3 == 0:
		return fmt.Sprint(n/1e3, "k")
	}
	return fmt.Sprint(n)
}

// long spells a count for a row's description.
func long(n int) string { return harness.Number(float64(n)) }

// expect fails a trial whose outcome is wrong.
func expect[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s: got %v, want %v", what, got, want)
	}
	return nil
}
