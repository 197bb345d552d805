package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/fsjournal/fsjournal/bench/internal/harness"
	"github.com/fsjournal/fsjournal/bench/internal/kv"
	"github.com/fsjournal/fsjournal/bench/internal/ledger"
)

// growth pits fsjournal at some size against itself at a tenth of that.
// The description has a %s for the size.
func growth(name, about string, n int, at func(n int) harness.Contestant) harness.Row {
	large, small := at(n), at(n/10)
	large.Name, small.Name = harness.Subject, "a-tenth"
	return harness.Row{
		Name: name, About: fmt.Sprintf(about, long(n)) + ", against a tenth of that",
		Contestants: []harness.Contestant{large, small},
		Targets:     []harness.Target{harness.Within("cost", harness.Cost, 1.5, small.Name)},
	}
}

func (s scale) growthRows() []harness.Row {
	largest := s.keys[len(s.keys)-1]
	var rows []harness.Row
	for _, shape := range shapes {
		keyed := func(name, about string, work func(keyset) engineWork) harness.Row {
			return growth("grow-"+name+"-"+shape.name, about+" among %s keys, "+shape.name, largest, func(n int) harness.Contestant {
				k := shape.keys(n, usualValue)
				return work(k).on(k)[0]
			})
		}
		// Both sizes get the same working set, or the processor's caches would be what is measured.
		rows = append(rows,
			keyed("get", "cached reads", func(k keyset) engineWork { return s.get(k, largest/100, kv.DefaultCache) }),
			keyed("search", "100 keys by prefix", func(k keyset) engineWork { return s.search(k, max(1, largest/10/groupSize/10)) }),
			keyed("store", "new keys", func(k keyset) engineWork { return addTo(k, s.writes/4) }))
	}
	journal := func(name, about string, n int, work func(corpus) ledgerWork) harness.Row {
		return growth("grow-"+name, about, n, func(n int) harness.Contestant { return work(orders(n)).against()[0] })
	}
	return append(rows,
		growth("grow-queue", "put, take and acknowledge jobs behind %s delayed ones", s.hot, func(n int) harness.Contestant { return behindDelayed(n, s.writes) }),
		journal("import", "import %s entries", s.entries, importing),
		journal("replay", "read all %s entries, per entry", s.entries, s.replay),
		journal("member", "one member's entries among %s", s.most, s.member),
		journal("totals", "totals by verb over %s entries, per entry", s.most, s.totals),
		journal("record", "record into a journal of %s entries", s.most, func(c corpus) ledgerWork { return recordInto(c, s.writes) }))
}

// addTo stores new keys in a fixture's folders, where no search for a group finds
// them. Their first listings are outside the clock.
func addTo(k keyset, n int) engineWork {
	return func(t *harness.Trial, e kv.Engine) error {
		pairs, stamp := k.pairs(0, n), time.Now().UnixNano()
		for i := range pairs {
			pairs[i].Key = fmt.Sprintf("%sZ%08X%X", pairs[i].Key[:3], scatter(i), stamp)
		}
		dir := t.Path(k.fixture(e))
		store, err := e.Open(dir, k.options())
		if err != nil {
			return err
		}
		if err := verify(store.Get, k.pairs(0, n)); err != nil {
			return err
		}
		if err := t.Time(append(putEach(t, pairs, 1)(store), store.Close)...); err != nil {
			return err
		}
		return withStore(e, dir, k.options(), func(s kv.Store) error { return verify(s.Get, pairs) })
	}
}

// recordInto records in a fixture, after a first entry outside the clock.
func recordInto(c corpus, n int) ledgerWork {
	return ledgerWork{c.fixture, func(t *harness.Trial, e ledger.Engine) error {
		dir, late := t.Path(c.fixture(e)), c.latecomer()
		l, err := e.Open(dir)
		if err != nil {
			return err
		}
		if err := l.Record(late(n)); err != nil {
			return err
		}
		err = t.Time(t.Repeat(n, 1, func(i int) error { return l.Record(late(i)) }), l.Close)
		return errors.Join(err, forgetLatecomer(t, dir, n+1))
	}}
}
