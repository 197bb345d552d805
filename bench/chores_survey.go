package main

import (
	"errors"
	"io"

	"github.com/fsjournal/fsjournal/bench/internal/harness"
	"github.com/fsjournal/fsjournal/bench/internal/kv"
	"github.com/fsjournal/fsjournal/persist"
)

func nestedStore(n int) *harness.Fixture { return storeOf(nested(n, usualValue)) }

// surveys are the chores that look at every key of a store, and change none.
var surveys = []chore{
	{"changes", "read the present state of %s keys from the feed of changes", survey(func(t *harness.Trial, db *persist.DB) (keys int, _ error) {
		for set, err := range db.Changes(t.Ctx, persist.Cursor{}, persist.ChangeQuery{}) {
			if err != nil {
				return keys, err
			}
			keys += len(set.Changes)
		}
		return keys, nil
	})},
	{"view", "read %s keys in one view", survey(func(t *harness.Trial, db *persist.DB) (keys int, _ error) {
		err := db.View(t.Ctx, func(tx *persist.Tx) error {
			for v, err := range tx.Search(t.Ctx, persist.Query{Class: kv.Class}) {
				if err := errors.Join(err, errorOf(tx.Get(t.Ctx, v.Class, v.Key))); err != nil {
					return err
				}
				keys++
			}
			return nil
		})
		return keys, err
	})},
	{"stats", "count %s keys", survey(func(t *harness.Trial, db *persist.DB) (keys int, _ error) {
		stats, err := db.Stats(t.Ctx)
		for _, class := range stats {
			keys += class.Keys
		}
		return keys, err
	})},
	{"tar", "back up %s keys as a stream", survey(func(t *harness.Trial, db *persist.DB) (int, error) {
		copied, err := db.BackupTo(t.Ctx, io.Discard, nil)
		return copied.Files, err
	})},
}

var surveyCommands = []chore{
	byCommand(chore{"ls", "list %s keys", listing(nestedStore, "ls", kv.Class)}),
	byCommand(chore{"ls-values", "list %s keys with their values", listing(nestedStore, "ls", "--values", "--json", kv.Class)}),
	byCommand(chore{"grep", "search %s values", listing(nestedStore, "grep", "-l", "-v", "no value has this", kv.Class)}),
	byCommand(chore{"log", "list %s changes", listing(nestedStore, "log", kv.Class)}),
	byCommand(chore{"stats", "count %s keys", onNestedStore(func(t *harness.Trial, dir string, n int) error {
		return t.Time(t.Once(n, func() error { return fsjournalTo(io.Discard, t, dir, "stats") }))
	})}),
	byCommand(chore{"tar", "back up %s keys as a stream", onNestedStore(func(t *harness.Trial, dir string, n int) error {
		return t.Time(t.Once(n, func() error { return fsjournalTo(io.Discard, t, dir, "backup", "-") }))
	})}),
}

func onNestedStore(work func(t *harness.Trial, dir string, n int) error) func(int) harness.Contestant {
	return func(n int) harness.Contestant {
		return harness.Contestant{Fixture: nestedStore(n), Run: func(t *harness.Trial) error { return work(t, t.Path(nestedStore(n)), n) }}
	}
}

// survey times work that returns how many keys it has seen.
func survey(work func(*harness.Trial, *persist.DB) (int, error)) func(int) harness.Contestant {
	return onNestedStore(func(t *harness.Trial, dir string, n int) error {
		return timeDB(t, dir, n, func(db *persist.DB) error {
			keys, err := work(t, db)
			return errors.Join(err, expect("keys", keys, n))
		})
	})
}
