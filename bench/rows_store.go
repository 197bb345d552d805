package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/fsjournal/fsjournal/bench/internal/harness"
	"github.com/fsjournal/fsjournal/bench/internal/kv"
)

const (
	crowd     = 64 // goroutines
	processes = 4
	audited   = 500 // keys read back after a trial
)

var (
	databases = []kv.Engine{kv.SQLite, kv.Bolt, kv.Pebble, kv.Badger}
	// These two take neither a slash in a key nor a batch.
	fileStores = []kv.Engine{kv.Diskv, kv.Flatfs}
	peers      = slices.Concat(databases, fileStores)
)

// engineWork is a trial that any engine can run.
type engineWork func(*harness.Trial, kv.Engine) error

// against returns fsjournal and its rivals as contestants.
func (work engineWork) against(rivals []kv.Engine, more ...kv.Engine) []harness.Contestant {
	var contestants []harness.Contestant
	for _, e := range slices.Concat([]kv.Engine{kv.FSJournal}, rivals, more) {
		contestants = append(contestants, harness.Contestant{Name: e.Name, Run: func(t *harness.Trial) error { return work(t, e) }})
	}
	return contestants
}

func names(engines ...kv.Engine) (list []string) {
	for _, e := range engines {
		list = append(list, e.Name)
	}
	return list
}

func (s scale) storeRows() []harness.Row {
	single, many := flat(s.writes, usualValue), flat(5*s.writes, usualValue)
	creation := func(share float64) harness.Target {
		return harness.Faster(share, "the file-creation limit", names(kv.LimitCreate, kv.LimitCreate2)...)
	}
	sized := func(name string, k keyset) harness.Row {
		return harness.Row{
			Name: "store-" + name, About: fmt.Sprintf("one writer adds %s values of %s", long(k.n), harness.Bytes(float64(k.valueSize))),
			Contestants: storeNew(k, 1).against(peers, kv.LimitLog),
		}
	}
	return []harness.Row{{
		Name: "store-new", About: "one writer adds " + long(single.n) + " keys",
		Contestants: append(storeNew(single, 1).against(peers, kv.LimitLog, kv.LimitCreate, kv.FlushEach), bareCalls{commits: 1, files: 1}.contestant(single.n, 1)),
		Targets: []harness.Target{
			harness.Faster(2, kv.Bolt.Name), harness.Faster(2, kv.Flatfs.Name), harness.Faster(1.25, "the best peer", names(peers...)...),
		},
	}, sized("100B", flat(s.writes, 100)), sized("4KiB", flat(s.writes, 4<<10)), sized("1MiB", flat(max(2, s.writes/40), maxValue)), {
		Name: "store-nested", About: "one writer adds " + long(single.n) + " keys, 100 to a folder",
		Contestants: storeNew(nested(s.writes, usualValue), 1).against(databases),
	}, {
		Name: "store-overwrite", About: "one writer overwrites " + long(s.writes/2) + " keys four times, leaving no garbage",
		Contestants: append(overwrite(flat(s.writes/2, usualValue), 4).against(peers), bareCalls{commits: 1, files: 1, rows: s.writes / 2}.contestant(2*s.writes, 1)),
		Targets:     []harness.Target{harness.Faster(1.5, kv.Bolt.Name), harness.Faster(1, kv.SQLite.Name).On(harness.JournaledExt4, harness.XFS)},
	}, {
		Name: "store-64", About: "64 goroutines add " + long(many.n) + " keys",
		Contestants: append(storeNew(many, crowd).against(peers, kv.BoltBatch, kv.LimitLog, kv.LimitCreate, kv.LimitCreate2, kv.FlushEach), bareCalls{commits: 1, files: 1}.contestant(many.n, crowd)),
		Targets: []harness.Target{
			harness.Faster(3, "every peer but pebble", names(kv.SQLite, kv.Bolt, kv.Badger, kv.Diskv, kv.Flatfs)...),
			harness.Faster(3, kv.BoltBatch.Name), creation(0.7),
		},
	}, {
		Name: "store-processes", About: "4 processes add " + long(s.writes) + " keys each",
		Contestants: storeApart(flat(processes*s.writes, usualValue)).against(nil, kv.SQLite),
		Targets:     []harness.Target{harness.Faster(2, kv.SQLite.Name)},
	}, {
		Name: "update-processes", About: "4 processes increment one counter " + long(s.writes/2) + " times each",
		Contestants: count(s.writes/2).against(nil, kv.SQLite),
		Targets:     []harness.Target{harness.Faster(1, kv.SQLite.Name).On(harness.JournaledExt4)},
	}, {
		Name: "commit", About: fmt.Sprintf("10 batches of %s new keys", long(s.batch)),
		Contestants: commit(flat(10*s.batch, usualValue), s.batch).against(databases, kv.LimitCreate, kv.LimitCreate2),
		Targets:     []harness.Target{creation(0.8)},
	}, {
		Name: "store-latency", About: fmt.Sprintf("one writer overwrites %s keys for %v, through checkpoints and GC", long(single.n), s.soak),
		Contestants: s.soakStore(single).against(nil, kv.SQLite, kv.Pebble),
	}}
}

// write times the steps that work returns, and then Close.
func write(t *harness.Trial, e kv.Engine, dir string, o kv.Options, work func(kv.Store) []func() error) error {
	store, err := e.Open(dir, o)
	if err != nil {
		return err
	}
	return t.Time(append(work(store), store.Close)...)
}

// audit weighs what a trial left, opens it afresh and reads values back.
func audit(t *harness.Trial, e kv.Engine, o kv.Options, want []kv.Pair) error {
	return errors.Join(t.Weigh(t.Dir), withStore(e, t.Dir, o, func(s kv.Store) error { return verify(s.Get, want) }))
}

func putEach(t *harness.Trial, pairs []kv.Pair, goroutines int) func(kv.Store) []func() error {
	return func(s kv.Store) []func() error {
		return []func() error{t.Repeat(len(pairs), goroutines, func(i int) error { return s.Put(pairs[i].Key, pairs[i].Value) })}
	}
}

// collect returns a step that does whatever GC a store has left to do.
func collect(s kv.Store) func() error {
	if c, ok := s.(kv.Collector); ok {
		return c.Collect
	}
	return func() error { return nil }
}

func storeNew(k keyset, goroutines int) engineWork {
	return func(t *harness.Trial, e kv.Engine) error {
		o := k.options()
		o.Writers = goroutines
		if e.Threads > 0 {
			o.Writers = e.Threads
		}
		if err := write(t, e, t.Dir, o, putEach(t, k.pairs(0, k.n), o.Writers)); err != nil {
			return err
		}
		return audit(t, e, o, k.sample(audited))
	}
}

// rewrite fills a store with k, outside the clock, and times a step that goes
// round its keys with new values, and then the GC that is still owed.
func rewrite(k keyset, step func(t *harness.Trial, put func(i int) error) func() error) engineWork {
	return func(t *harness.Trial, e kv.Engine) error {
		if err := errors.Join(k.load(e, t.Dir), harness.SyncFileSystem(t.Dir)); err != nil {
			return err
		}
		pairs := k.pairs(0, k.n)
		if err := write(t, e, t.Dir, k.options(), func(s kv.Store) []func() error {
			return []func() error{step(t, func(i int) error {
				p := &pairs[i%k.n]
				p.Value = k.value(k.n + i)
				return s.Put(p.Key, p.Value)
			}), collect(s)}
		}); err != nil {
			return err
		}
		return audit(t, e, k.options(), pairs)
	}
}

func overwrite(k keyset, times int) engineWork {
	return rewrite(k, func(t *harness.Trial, put func(int) error) func() error { return t.Repeat(times*k.n, 1, put) })
}

func (s scale) soakStore(k keyset) engineWork {
	return rewrite(k, func(t *harness.Trial, put func(int) error) func() error { return t.Sustain(s.soak, 1, put) })
}

func commit(k keyset, batch int) engineWork {
	return func(t *harness.Trial, e kv.Engine) error {
		if e.Threads > 0 {
			return storeNew(k, 0)(t, e)
		}
		pairs := k.pairs(0, k.n)
		if err := write(t, e, t.Dir, k.options(), func(s kv.Store) []func() error {
			return []func() error{t.Once(k.n, func() error {
				return harness.Parallel(k.n/batch, 1, func(i int) error { return s.(kv.Database).PutAll(pairs[i*batch:][:batch]) })
			})}
		}); err != nil {
			return err
		}
		return audit(t, e, k.options(), k.sample(audited))
	}
}

// timeCrew times worker processes from a common start to the last one's exit.
func timeCrew(t *harness.Trial) error {
	crew, err := t.Hire(processes)
	if err != nil {
		return err
	}
	return t.Time(crew.Start, crew.Collect)
}

func together(t *harness.Trial, e kv.Engine, o kv.Options, want []kv.Pair) error {
	if err := timeCrew(t); err != nil {
		return err
	}
	return audit(t, e, o, want)
}

func storeApart(k keyset) engineWork {
	return func(t *harness.Trial, e kv.Engine) error {
		if t.Worker == 0 {
			return together(t, e, k.options(), k.sample(audited))
		}
		share := k.n / processes
		return write(t, e, t.Dir, k.options(), putEach(t, k.pairs((t.Worker-1)*share, t.Worker*share), 1))
	}
}

func count(times int) engineWork {
	const key = "counter"
	o := kv.Options{Cache: kv.DefaultCache}
	return func(t *harness.Trial, e kv.Engine) error {
		if t.Worker == 0 {
			return together(t, e, o, []kv.Pair{{Key: key, Value: []byte(strconv.Itoa(processes * times))}})
		}
		return write(t, e, t.Dir, o, func(s kv.Store) []func() error {
			return []func() error{t.Repeat(times, 1, func(int) error { return s.(kv.Counter).Increment(key) }), collect(s)}
		})
	}
}
