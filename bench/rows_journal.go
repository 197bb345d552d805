package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/fsjournal/fsjournal/bench/internal/harness"
	"github.com/fsjournal/fsjournal/bench/internal/ledger"
	"github.com/fsjournal/fsjournal/journalfs"
)

// ledgerWork is a trial that any ledger can run, and the fixture it needs, if any.
type ledgerWork struct {
	fixture func(ledger.Engine) *harness.Fixture
	run     func(*harness.Trial, ledger.Engine) error
}

func (work ledgerWork) against(rivals ...ledger.Engine) []harness.Contestant {
	var contestants []harness.Contestant
	for _, e := range append([]ledger.Engine{ledger.FSJournal}, rivals...) {
		c := harness.Contestant{Name: e.Name, Run: func(t *harness.Trial) error { return work.run(t, e) }}
		if work.fixture != nil {
			c.Fixture = work.fixture(e)
		}
		contestants = append(contestants, c)
	}
	return contestants
}

// row pits the work against SQLite, with a target of factor times its speed.
func (work ledgerWork) row(name, about string, factor float64, more ...harness.Target) harness.Row {
	return harness.Row{
		Name: name, About: about, Contestants: work.against(ledger.SQLite),
		Targets: append([]harness.Target{harness.Faster(factor, ledger.SQLite.Name)}, more...),
	}
}

func (s scale) journalRows() []harness.Row {
	c := orders(s.entries)
	crowded := record(orders(10*s.writes), crowd).row("record-64", "64 goroutines record "+long(10*s.writes)+" activities", 20)
	crowded.Contestants = record(orders(10*s.writes), crowd).against(ledger.SQLite, ledger.SQLiteGrouped)
	alone := record(orders(2*s.writes), 1).row("record", "one writer records "+long(2*s.writes)+" activities", 1.8)
	alone.Contestants = append(alone.Contestants, bareCalls{commits: 1}.contestant(2*s.writes, 1))
	return slices.Concat([]harness.Row{
		alone, crowded, {
			Name: "record-latency", About: fmt.Sprintf("one writer records for %v, through checkpoints, packing and GC", s.soak),
			Contestants: s.soakJournal(c).against(ledger.SQLite),
		},
	}, s.corpusRows("journal-", c, harness.AtMost("files per million entries", harness.FilesPerMillion, 500)),
		[]harness.Row{s.openJournalRow(orders(s.most))})
}

// corpusRows import a corpus and query it.
func (s scale) corpusRows(prefix string, c corpus, onDisk ...harness.Target) []harness.Row {
	entries := long(c.n) + " entries"
	onDisk = append(onDisk, harness.Within("bytes on disk", harness.DiskBytes, 1.25, ledger.SQLite.Name))
	return []harness.Row{
		importing(c).row(prefix+"import", "import "+entries+" from JSON Lines", 4, onDisk...),
		s.replay(c).row(prefix+"replay", "read all "+entries+", per entry", 2),
		s.member(c).row(prefix+"member", "one member's entries among "+entries, 2),
		s.totals(c).row(prefix+"totals", "totals by verb over "+entries+", per entry", 10),
	}
}

// appending times the step that work returns, and then Close. Then it opens the
// ledger afresh, which must hold what want says.
func appending(t *harness.Trial, e ledger.Engine, work func(ledger.Ledger) func() error, want func() ledger.Sum) error {
	l, err := e.Open(t.Dir)
	if err != nil {
		return err
	}
	if err := t.Time(work(l), l.Close); err != nil {
		return err
	}
	t.Sample.Items = t.Sample.Ops
	return errors.Join(t.Weigh(t.Dir), withLedger(e, t.Dir, func(l ledger.Ledger) error { return replays(l, "", want()) }))
}

func replays(l ledger.Ledger, member string, want ledger.Sum) error {
	got, err := l.Replay(member)
	return errors.Join(err, expect("entries read", got, want))
}

func record(c corpus, goroutines int) ledgerWork {
	return ledgerWork{run: func(t *harness.Trial, e ledger.Engine) error {
		var sum ledger.Sum
		activities := make([]journalfs.Activity, c.n)
		for i := range activities {
			activities[i] = c.activity(i)
			sum = sum.Plus(activities[i].Quantity)
		}
		return appending(t, e, func(l ledger.Ledger) func() error {
			return t.Repeat(c.n, goroutines, func(i int) error { return l.Record(activities[i]) })
		}, func() ledger.Sum { return sum })
	}}
}

func (s scale) soakJournal(c corpus) ledgerWork {
	return ledgerWork{run: func(t *harness.Trial, e ledger.Engine) error {
		var sum ledger.Sum
		return appending(t, e, func(l ledger.Ledger) func() error {
			return t.Sustain(s.soak, 1, func(i int) error {
				a := c.activity(i)
				sum = sum.Plus(a.Quantity)
				return l.Record(a)
			})
		}, func() ledger.Sum { return sum })
	}}
}

func importing(c corpus) ledgerWork {
	return ledgerWork{func(ledger.Engine) *harness.Fixture { return c.file() }, func(t *harness.Trial, e ledger.Engine) error {
		known, err := c.facts(t)
		if err != nil {
			return err
		}
		return appending(t, e, func(l ledger.Ledger) func() error {
			return t.Once(c.n, func() error { return withFile(c.path(t), l.Import) })
		}, func() ledger.Sum { return known.All })
	}}
}

// query times the calls that prepare returns, in turn, after making the first
// few outside the clock. Each call counts as weight operations.
func (s scale) query(c corpus, weight, warming int, prepare func(ledger.Ledger, facts) func(i int) error) ledgerWork {
	return ledgerWork{c.fixture, func(t *harness.Trial, e ledger.Engine) error {
		known, err := c.facts(t)
		if err != nil {
			return err
		}
		return withLedger(e, t.Path(c.fixture(e)), func(l ledger.Ledger) error {
			call := prepare(l, known)
			if err := harness.Parallel(warming, 1, call); err != nil {
				return err
			}
			err := t.Time(t.Sustain(s.span, 1, call))
			t.Sample.Ops *= weight
			return err
		})
	}}
}

func (s scale) replay(c corpus) ledgerWork {
	return s.query(c, c.n, 0, func(l ledger.Ledger, known facts) func(int) error {
		return func(int) error { return replays(l, "", known.All) }
	})
}

func (s scale) member(c corpus) ledgerWork {
	return s.query(c, 1, someMembers, func(l ledger.Ledger, known facts) func(int) error {
		members := slices.Sorted(maps.Keys(known.Members))
		return func(i int) error {
			member := members[i%len(members)]
			return replays(l, member, known.Members[member])
		}
	})
}

func (s scale) totals(c corpus) ledgerWork {
	return s.query(c, c.n, 1, func(l ledger.Ledger, known facts) func(int) error {
		return func(int) error {
			got, err := l.ByVerb()
			if err == nil && !maps.Equal(got, known.Verbs) {
				err = fmt.Errorf("totals: got %v, want %v", got, known.Verbs)
			}
			return err
		}
	})
}

func (s scale) openJournalRow(c corpus) harness.Row {
	fixture := c.fixture(ledger.FSJournal)
	open := func(t *harness.Trial) error {
		var j *ledger.Journal
		a := c.latecomer()(0)
		before := harness.LiveHeap()
		if err := t.Time(t.Once(1, func() (err error) {
			j, err = ledger.OpenJournal(t.Path(fixture))
			return err
		}), func() error { return j.Record(a) }); err != nil {
			return err
		}
		t.Sample.Heap, t.Sample.Items = harness.LiveHeap()-before, c.n
		return errors.Join(j.Close(), forgetLatecomer(t, t.Path(fixture), 1))
	}
	replay := func(t *harness.Trial) error {
		return withLedger(ledger.FSJournal, t.Path(fixture), func(l ledger.Ledger) error {
			known, err := c.facts(t)
			return errors.Join(err, t.Time(t.Once(1, func() error { return replays(l, "", known.All) })))
		})
	}
	return harness.Row{
		Name: "journal-open", About: "open a journal of " + long(c.n) + " entries and record one",
		Contestants: []harness.Contestant{{Name: harness.Subject, Fixture: fixture, Run: open}, {Name: "replay", Fixture: fixture, Run: replay}},
		Targets:     []harness.Target{harness.Within("time", harness.Cost, 0.01, "replay"), harness.AtMost("memory per entry", harness.HeapPerItem, 32)},
	}
}
