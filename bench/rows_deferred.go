package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/fsjournal/fsjournal/bench/internal/harness"
	"github.com/fsjournal/fsjournal/bench/internal/jobs"
	"github.com/fsjournal/fsjournal/bench/internal/kv"
	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/queue"
)

// hotKeys gives each of a crowd two keys of its own.
const hotKeys = 2 * crowd

// deferredRows are the work whose files are short-lived.
func (s scale) deferredRows() []harness.Row {
	return []harness.Row{{
		Name: "deferred", About: fmt.Sprintf("one writer overwrites %d keys %s times, with deferred files", hotKeys, long(5*s.writes)),
		Contestants: overwriteHot(5*s.writes, 1).against([]kv.Engine{kv.SQLite, kv.Pebble}, kv.LimitLog),
		Targets:     []harness.Target{harness.Faster(1.4, kv.SQLite.Name)},
	}, {
		Name: "deferred-64", About: fmt.Sprintf("64 goroutines overwrite %d keys %s times, with deferred files", hotKeys, long(20*s.writes)),
		Contestants: overwriteHot(20*s.writes, crowd).against([]kv.Engine{kv.SQLite, kv.Pebble}, kv.LimitLog),
		Targets:     []harness.Target{harness.Faster(12, kv.SQLite.Name), harness.Faster(0.5, kv.Pebble.Name)},
	}, {
		Name: "queue", About: "one consumer puts, takes and acknowledges " + long(2*s.writes) + " jobs",
		Contestants: cycleJobs(2*s.writes, 1),
		Targets:     []harness.Target{harness.Faster(1.6, jobs.SQLite.Name)},
	}, {
		Name: "queue-64", About: "64 consumers put, take and acknowledge " + long(5*s.writes) + " jobs",
		Contestants: cycleJobs(5*s.writes, crowd),
		Targets:     []harness.Target{harness.Faster(10, jobs.SQLite.Name)},
	}}
}

func overwriteHot(times, goroutines int) engineWork {
	return func(t *harness.Trial, e kv.Engine) error {
		k := flat(hotKeys, usualValue)
		o, pairs := k.options(), k.pairs(0, k.n)
		o.Writers, o.Writes, o.Deferred = goroutines, times, true
		if err := write(t, e, t.Dir, o, func(s kv.Store) []func() error {
			put := func(i int) error { return s.Put(pairs[i%k.n].Key, k.value(k.n+i)) }
			// The goroutines' writes have no order, so each key's last value comes after them.
			last := func() error {
				return harness.Parallel(k.n, goroutines, func(i int) error { return s.Put(pairs[i].Key, pairs[i].Value) })
			}
			return []func() error{t.Repeat(times, goroutines, put), last, collect(s)}
		}); err != nil {
			return err
		}
		return audit(t, e, o, pairs)
	}
}

func cycleJobs(n, goroutines int) (all []harness.Contestant) {
	value := flat(1, usualValue).value(0)
	for _, e := range []jobs.Engine{jobs.FSJournal, jobs.SQLite} {
		all = append(all, harness.Contestant{Name: e.Name, Run: func(t *harness.Trial) error {
			err := with(e.Open(t.Dir))(func(q jobs.Queue) error {
				return t.Time(t.Repeat(n, goroutines, func(int) error {
					if err := q.Put(value); err != nil {
						return err
					}
					taken, err := q.Do()
					return errors.Join(err, expect("bytes of a job", len(taken), len(value)))
				}), q.Close)
			})
			return errors.Join(err, with(e.Open(t.Dir))(func(q jobs.Queue) error {
				left, err := q.Len()
				return errors.Join(err, expect("jobs left", left, 0))
			}))
		}})
	}
	return append(all, bareCalls{commits: 3, lockFile: true}.contestant(n, goroutines))
}

// behindDelayed times jobs in a queue that holds others for later. The first job is outside the clock.
func behindDelayed(delayed, n int) harness.Contestant {
	return harness.Contestant{Run: func(t *harness.Trial) error {
		return withDB(t.Dir, func(db *persist.DB) error {
			q, err := queue.Open(t.Ctx, db, "jobs", nil)
			if err != nil {
				return err
			}
			err = db.Transact(t.Ctx, func(tx *persist.Tx) error {
				return harness.Parallel(delayed, 1, func(int) error { return errorOf(q.In(tx).Put(t.Ctx, "later", queue.Delay(time.Hour))) })
			})
			cycle := func(int) error {
				if _, err := q.Put(t.Ctx, "now"); err != nil {
					return err
				}
				job, err := q.TryTake(t.Ctx)
				if err != nil {
					return err
				}
				return errors.Join(expect("job", string(job.Data), "now"), job.Ack(t.Ctx))
			}
			return errors.Join(err, cycle(0), db.Checkpoint(t.Ctx), t.Time(t.Repeat(n, 1, cycle)))
		})
	}}
}
