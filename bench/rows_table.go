package main

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/fsjournal/fsjournal/bench/internal/bank"
	"github.com/fsjournal/fsjournal/bench/internal/harness"
)

// accounts is a number of rows, in 37 folders. Each owner has twenty, which lie far apart.
type accounts int

const accountsEach = 20

func (accounts) key(i int) string { return strconv.Itoa(i%37) + "/" + strconv.Itoa(i) }

func (n accounts) owners() int { return int(n) / accountsEach }

func (n accounts) owner(i int) string { return strconv.FormatUint(uint64(scatter(i%n.owners())), 10) }

func (n accounts) addTo(b bank.Bank) error {
	return b.Add(func(yield func(string, bank.Account) bool) {
		for i := 0; i < int(n) && yield(n.key(i), bank.Account{Owner: n.owner(i), Opened: int64(scatter(i)), Note: fmt.Sprintf("%0100d", i)}); {
			i++
		}
	})
}

func (n accounts) find(b bank.Bank, i int) error {
	found, err := b.Of(n.owner(i))
	return errors.Join(err, expect("accounts", len(found), accountsEach))
}

// contestants returns ours and SQLite. With a fixture, work gets its directory; otherwise an empty one.
func (n accounts) contestants(ours bank.Engine, fixture bool, work func(t *harness.Trial, open func() (bank.Bank, error)) error) (all []harness.Contestant) {
	for _, e := range []bank.Engine{ours, bank.SQLite} {
		c := harness.Contestant{Name: e.Name}
		if fixture {
			c.Fixture = &harness.Fixture{Name: "accounts-" + short(int(n)) + "-" + e.Name, Build: func(t *harness.Trial) error { return with(e.Open(t.Dir))(n.addTo) }}
		}
		c.Run = func(t *harness.Trial) error {
			dir := t.Dir
			if fixture {
				dir = t.Path(c.Fixture)
			}
			return work(t, func() (bank.Bank, error) { return e.Open(dir) })
		}
		all = append(all, c)
	}
	return all
}

// transfers moves money from even accounts to odd ones.
func (n accounts) transfers(ours bank.Engine, times, goroutines int) []harness.Contestant {
	return n.contestants(ours, false, func(t *harness.Trial, open func() (bank.Bank, error)) error {
		err := errors.Join(with(open())(n.addTo), with(open())(func(b bank.Bank) error {
			return t.Time(t.Repeat(times, goroutines, func(i int) error { return b.Transfer(n.key(2*i%int(n)), n.key((2*i+1)%int(n))) }), b.Close)
		}))
		return errors.Join(err, with(open())(func(b bank.Bank) error {
			var gained int64
			for i := range n.owners() {
				found, err := b.Of(n.owner(i))
				if err != nil {
					return err
				}
				for _, a := range found {
					gained += max(a.Balance, 0)
				}
			}
			return expect("money moved", gained, int64(times))
		}))
	})
}

func (s scale) tableRows() []harness.Row {
	few, many := accounts(s.keys[0]), accounts(s.hot)
	twoRows := bareCalls{commits: 1, files: 2, rows: int(few)}
	return []harness.Row{{
		Name: "transact", About: "one writer reads and writes two of " + long(int(few)) + " rows, in " + long(s.writes) + " transactions",
		Contestants: append(few.transfers(bank.FSJournal, s.writes, 1), twoRows.contestant(s.writes, 1)),
		Targets:     []harness.Target{harness.Faster(1, bank.SQLite.Name)},
	}, {
		Name: "transact-64", About: "64 goroutines make " + long(4*s.writes) + " such transactions, on distinct rows",
		Contestants: append(few.transfers(bank.FSJournal, 4*s.writes, crowd), twoRows.contestant(4*s.writes, crowd)),
		Targets:     []harness.Target{harness.Faster(2, bank.SQLite.Name)},
	}, {
		Name: "transact-deferred", About: "one writer makes " + long(4*s.writes) + " such transactions, with deferred files",
		Contestants: few.transfers(bank.Deferred, 4*s.writes, 1),
		Targets:     []harness.Target{harness.Faster(1, bank.SQLite.Name)},
	}, {
		Name: "transact-deferred-64", About: "64 goroutines make " + long(10*s.writes) + " such transactions, with deferred files",
		Contestants: few.transfers(bank.Deferred, 10*s.writes, crowd),
		Targets:     []harness.Target{harness.Faster(2, bank.SQLite.Name)},
	}, {
		Name: "index-find", About: "twenty rows by an index, among " + long(int(many)),
		Contestants: many.contestants(bank.FSJournal, true, func(t *harness.Trial, open func() (bank.Bank, error)) error {
			return with(open())(func(b bank.Bank) error {
				find := func(i int) error { return many.find(b, i) }
				return errors.Join(harness.Parallel(many.owners(), 1, find), t.Time(t.Sustain(s.span, 1, find)))
			})
		}),
		Targets: []harness.Target{harness.Faster(2, bank.SQLite.Name)},
	}, {
		Name: "index-first", About: "opening those rows, and the first such query",
		Contestants: many.contestants(bank.FSJournal, true, func(t *harness.Trial, open func() (bank.Bank, error)) error {
			return t.Time(t.Once(1, func() error { return with(open())(func(b bank.Bank) error { return many.find(b, 0) }) }))
		}),
	}}
}
