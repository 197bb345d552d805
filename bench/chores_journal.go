package main

import (
	"context"
	"errors"
	"time"

	"github.com/fsjournal/fsjournal/bench/internal/harness"
	"github.com/fsjournal/fsjournal/bench/internal/ledger"
	"github.com/fsjournal/fsjournal/journalfs"
)

var journalChores = []chore{
	{"projection", "catch per-member balances up with %s entries", ownJournal(project)},
	{"erase", "erase a member who is all over a journal of %s entries, per entry", ownJournal(erase)},
	{"journal-export", "export %s entries", sharedJournal(exportJournal)},
	{"journal-groups", "totals by member and day over %s entries, in a time zone", sharedJournal(groupTotals)},
	{"trim", "trim half of %s entries, per entry", ownJournal(trim)},
}

// journalWork is a chore on the journal in dir, which holds the corpus.
type journalWork func(t *harness.Trial, dir string, c corpus, known facts) error

// ownJournal is a chore that changes its journal.
func ownJournal(work journalWork) func(int) harness.Contestant {
	return func(n int) harness.Contestant {
		c := orders(n)
		return harness.Contestant{Fixture: c.file(), Run: func(t *harness.Trial) error {
			known, err := c.facts(t)
			if err := errors.Join(err, c.load(t, ledger.FSJournal)); err != nil {
				return err
			}
			return work(t, t.Dir, c, known)
		}}
	}
}

// sharedJournal is a chore that only reads.
func sharedJournal(work journalWork) func(int) harness.Contestant {
	return func(n int) harness.Contestant {
		c := orders(n)
		fixture := c.fixture(ledger.FSJournal)
		return harness.Contestant{Fixture: fixture, Run: func(t *harness.Trial) error {
			known, err := c.facts(t)
			if err != nil {
				return err
			}
			return work(t, t.Path(fixture), c, known)
		}}
	}
}

func project(t *harness.Trial, dir string, c corpus, known facts) error {
	balances := journalfs.Projection{Name: "balances", Apply: func(ctx context.Context, s *journalfs.State, e journalfs.Entry) error {
		var balance int64
		if _, err := s.Get(ctx, e.Member, &balance); err != nil {
			return err
		}
		return s.Put(e.Member, balance+e.Delta())
	}}
	member := c.activity(0).Member
	return timeJournal(t, dir, c.n, func(j *ledger.Journal) error {
		if err := j.CatchUp(t.Ctx, balances); err != nil {
			return err
		}
		var balance int64
		_, err := j.GetState(t.Ctx, balances.Name, member, &balance)
		return errors.Join(err, expect("balance", balance, known.Members[member].Quantity))
	})
}

func erase(t *harness.Trial, dir string, c corpus, known facts) error {
	member := c.activity(0).Member
	return timeJournal(t, dir, c.n, func(j *ledger.Journal) error {
		erased, err := j.Erase(t.Ctx, member)
		return errors.Join(err, expect("entries erased", erased.Removed, known.Members[member].Count))
	})
}

func exportJournal(t *harness.Trial, dir string, c corpus, _ facts) error {
	return timeJournal(t, dir, c.n, func(j *ledger.Journal) error {
		var lines lineCounter
		err := journalfs.Export(&lines, j.Read(t.Ctx, journalfs.Filter{}), journalfs.JSONLines)
		return errors.Join(err, expect("lines", int(lines), c.n))
	})
}

func groupTotals(t *harness.Trial, dir string, c corpus, known facts) error {
	breakdown := journalfs.Breakdown{By: []journalfs.Grouping{journalfs.ByMember, journalfs.ByDay}, Zone: time.FixedZone("", 19800)}
	return timeJournal(t, dir, c.n, func(j *ledger.Journal) error {
		var quantity int64
		for group, err := range j.Groups(t.Ctx, journalfs.Filter{}, breakdown) {
			if err != nil {
				return err
			}
			quantity += group.Quantity
		}
		return expect("quantity", quantity, known.All.Quantity)
	})
}

func trim(t *harness.Trial, dir string, c corpus, _ facts) error {
	return timeJournal(t, dir, c.n, func(j *ledger.Journal) error {
		trimmed, err := j.Trim(t.Ctx, journalfs.TrimOptions{Through: int64(c.n / 2)})
		return errors.Join(err, expect("entries trimmed", trimmed.Entries, int64(c.n/2)))
	})
}
