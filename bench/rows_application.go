package main

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/fsjournal/fsjournal/bench/internal/harness"
	"github.com/fsjournal/fsjournal/bench/internal/kv"
	"github.com/fsjournal/fsjournal/bench/internal/ledger"
)

const (
	folders = 37
	// trickleEvery is the pace of the rows that count what reaches the device.
	trickleEvery = time.Second / 30
)

// applicationRows are shaped like programs' work, and not like one loop.
func (s scale) applicationRows() []harness.Row {
	trickled, commands := max(2, int(2*s.soak/trickleEvery)), s.writes/2
	wear := func(share float64) []harness.Target {
		return []harness.Target{harness.Within("bytes to the device", harness.DeviceBytes, share, kv.SQLite.Name)}
	}
	return []harness.Row{{
		Name: "application", About: fmt.Sprintf("one writer adds %s values of 100 B to 8 KiB in %d folders, and reads an earlier one after each", long(2*s.writes), folders),
		Contestants: append(addAndRead(2*s.writes).against(databases), bareCalls{commits: 1, files: 1}.contestant(2*s.writes, 1)),
		Targets:     []harness.Target{harness.Faster(1.1, kv.SQLite.Name), harness.Faster(1.8, kv.Bolt.Name)},
	}, recordApart(orders(processes*s.writes)).row("record-processes", "4 processes record "+long(s.writes)+" activities each", 2), {
		Name: "record-commands", About: fmt.Sprintf("%d 'journal record' commands, %d at a time", commands, commands/2),
		Contestants: []harness.Contestant{recordCommands(harness.Subject, commands, commands/2), recordCommands("in-turn", commands, 1)},
		Targets:     []harness.Target{harness.Within("processor time", harness.CommandTime, 2, "in-turn")},
	}, {
		Name: "wear-store", About: fmt.Sprintf("%d new keys in %d folders, 30 a second", trickled, folders),
		Contestants: trickleStore(trickled).against(nil, kv.SQLite), Targets: wear(0.5),
	}, {
		Name: "wear-journal", About: fmt.Sprintf("%d activities, 30 a second", trickled),
		Contestants: trickleJournal(orders(trickled)).against(ledger.SQLite), Targets: wear(0.25),
	}}
}

// spread returns random keys that take turns among the folders.
func spread(n int) keyset {
	return keyset{fmt.Sprint("spread-", n), n, usualValue, func(i int) string { return fmt.Sprintf("%02d/%08X", scatter(i)%folders, scatter(i)) }}
}

func addAndRead(n int) engineWork {
	sizes := []int{100, 100, 200, 300, 500, 1000, 2000, 8 << 10}
	return func(t *harness.Trial, e kv.Engine) error {
		k := spread(n)
		pairs := k.pairs(0, n)
		for i := range pairs {
			k.valueSize = sizes[int(scatter(i)>>8)%len(sizes)]
			pairs[i].Value = k.value(i)
		}
		o := spread(n).options()
		if err := write(t, e, t.Dir, o, func(s kv.Store) []func() error {
			return []func() error{t.Repeat(n, 1, func(i int) error {
				earlier := int(scatter(i)>>4) % (i + 1)
				return errors.Join(s.Put(pairs[i].Key, pairs[i].Value), verify(s.Get, pairs[earlier:earlier+1]))
			})}
		}); err != nil {
			return err
		}
		return audit(t, e, o, pairs[:min(n, audited)])
	}
}

func (c corpus) sum() (sum ledger.Sum) {
	for i := range c.n {
		sum = sum.Plus(c.activity(i).Quantity)
	}
	return sum
}

func recordApart(c corpus) ledgerWork {
	return ledgerWork{run: func(t *harness.Trial, e ledger.Engine) error {
		if t.Worker > 0 {
			l, err := e.Open(t.Dir)
			if err != nil {
				return err
			}
			share := c.n / processes
			return t.Time(t.Repeat(share, 1, func(i int) error { return l.Record(c.activity((t.Worker-1)*share + i)) }), l.Close)
		}
		if err := timeCrew(t); err != nil {
			return err
		}
		return withLedger(e, t.Dir, func(l ledger.Ledger) error { return replays(l, "", c.sum()) })
	}}
}

func recordCommands(name string, n, atOnce int) harness.Contestant {
	return harness.Contestant{Name: name, Fixture: command(nil), Run: func(t *harness.Trial) error {
		var used atomic.Int64
		if err := t.Time(t.Repeat(n, atOnce, func(i int) error {
			cmd := commandOn(t, t.Dir, "journal", "record", fmt.Sprint("key", i), "user:ann", "points.won")
			if out, err := cmd.CombinedOutput(); err != nil {
				return fmt.Errorf("%w: %s", err, out)
			}
			used.Add(int64(cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()))
			return nil
		})); err != nil {
			return err
		}
		t.Sample.CommandTime = time.Duration(used.Load())
		var entries lineCounter
		return errors.Join(fsjournalTo(&entries, t, t.Dir, "journal", "export"), expect("entries", int(entries), n))
	}}
}

// trickle returns a step that calls op at a steady pace, and starts to count the device's bytes.
func trickle(t *harness.Trial, n int, op func(i int) error) func() error {
	pace := time.NewTicker(trickleEvery)
	steps := t.Repeat(n, 1, func(i int) error {
		<-pace.C
		return op(i)
	})
	return func() error {
		defer pace.Stop()
		return errors.Join(t.WatchDevice(), steps())
	}
}

func trickleStore(n int) engineWork {
	return func(t *harness.Trial, e kv.Engine) error {
		k := spread(n)
		pairs := k.pairs(0, n)
		err := write(t, e, t.Dir, k.options(), func(s kv.Store) []func() error {
			return []func() error{trickle(t, n, func(i int) error { return s.Put(pairs[i].Key, pairs[i].Value) })}
		})
		return errors.Join(err, t.CountDevice(), audit(t, e, k.options(), pairs))
	}
}

func trickleJournal(c corpus) ledgerWork {
	return ledgerWork{run: func(t *harness.Trial, e ledger.Engine) error {
		l, err := e.Open(t.Dir)
		if err != nil {
			return err
		}
		err = t.Time(trickle(t, c.n, func(i int) error { return l.Record(c.activity(i)) }), l.Close)
		return errors.Join(err, t.CountDevice(), withLedger(e, t.Dir, func(l ledger.Ledger) error { return replays(l, "", c.sum()) }))
	}}
}
