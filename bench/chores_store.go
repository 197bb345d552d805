package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/fsjournal/fsjournal/bench/internal/harness"
	"github.com/fsjournal/fsjournal/bench/internal/kv"
	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/queue"
)

var storeChores = []chore{
	{"history", "list %s versions of a key, and read each by its time", history},
	{"watch", "store %s keys, each awaited by a watcher", unshared(watch)},
	{"queue", "put %s jobs, then take and acknowledge them", unshared(drainQueue)},
	{"dictionary", "store, read, rename and delete a tree of %s leaves", unshared(dictionary)},
	{"gc", "collect %s superseded versions", unshared(collectGarbage)},
}

// unshared is a chore that starts from nothing.
func unshared(work func(t *harness.Trial, n int) error) func(int) harness.Contestant {
	return func(n int) harness.Contestant {
		return harness.Contestant{Run: func(t *harness.Trial) error { return work(t, n) }}
	}
}

const versionedKey = "versioned"

// storeVersions gives one key n versions, all kept.
func storeVersions(ctx context.Context, db *persist.DB, n int) error {
	err := db.SetRetention(ctx, kv.Class, persist.Retention{All: true})
	for i := 0; i < n && err == nil; i++ {
		_, err = db.Store(ctx, kv.Class, versionedKey, fmt.Sprint(i))
	}
	return err
}

func versions(n int) *harness.Fixture {
	return &harness.Fixture{Name: fmt.Sprint("versions-", n), Build: func(t *harness.Trial) error {
		return withDB(t.Dir, func(db *persist.DB) error { return storeVersions(t.Ctx, db, n) })
	}}
}

func history(n int) harness.Contestant {
	return harness.Contestant{Fixture: versions(n), Run: func(t *harness.Trial) error {
		return timeDB(t, t.Path(versions(n)), n, func(db *persist.DB) error {
			left := n
			for v, err := range db.History(t.Ctx, kv.Class, versionedKey) {
				if err != nil {
					return err
				}
				left--
				o, err := db.GetAt(t.Ctx, kv.Class, versionedKey, v.Time)
				if err := errors.Join(err, expect("old value", string(o.Data), fmt.Sprint(left))); err != nil {
					return err
				}
			}
			return expect("versions not listed", left, 0)
		})
	}}
}

func watch(t *harness.Trial, n int) error {
	pairs := flat(n, usualValue).pairs(0, n)
	ctx, cancel := context.WithTimeout(t.Ctx, time.Minute) // a lost change must not hang the run
	defer cancel()
	return timeDB(t, t.Dir, n, func(db *persist.DB) error {
		changes := db.Watch(ctx, kv.Class, "", persist.Version{})
		awaited, err := db.Store(ctx, kv.Class, pairs[0].Key, pairs[0].Value)
		if err != nil {
			return err
		}
		for change, err := range changes {
			if err := errors.Join(err, expect("change", change.Version, awaited)); err != nil {
				return err
			}
			pairs = pairs[1:]
			if len(pairs) == 0 {
				break
			}
			if awaited, err = db.Store(ctx, kv.Class, pairs[0].Key, pairs[0].Value); err != nil {
				return err
			}
		}
		return expect("changes not seen", len(pairs), 0)
	})
}

func drainQueue(t *harness.Trial, n int) error {
	return timeDB(t, t.Dir, n, func(db *persist.DB) error {
		q, err := queue.Open(t.Ctx, db, "jobs", nil)
		if err != nil {
			return err
		}
		if err := harness.Parallel(n, 1, func(i int) error {
			_, err := q.Put(t.Ctx, fmt.Sprint(i))
			return err
		}); err != nil {
			return err
		}
		return harness.Parallel(n, 1, func(i int) error {
			job, err := q.TryTake(t.Ctx)
			if err != nil {
				return err
			}
			return errors.Join(expect("job", string(job.Data), fmt.Sprint(i)), job.Ack(t.Ctx))
		})
	})
}

func dictionary(t *harness.Trial, n int) error {
	tree := map[string]any{}
	for i := range n {
		tree[fmt.Sprint("leaf", i)] = int64(i)
	}
	return timeDB(t, t.Dir, n, func(db *persist.DB) error {
		stored := db.StoreTree(t.Ctx, kv.Class, "old", tree)
		got, read := db.GetTree(t.Ctx, kv.Class, "old")
		_, renamed := db.RenameTree(t.Ctx, kv.Class, "old", "new")
		count, deleted := db.DeleteTree(t.Ctx, kv.Class, "new")
		return errors.Join(stored, read, renamed, deleted, expect("tree intact", maps.Equal(got, tree), true), expect("leaves deleted", count, n))
	})
}

func collectGarbage(t *harness.Trial, n int) error {
	k := flat(n, usualValue)
	// Without background GC, the timed pass is left all the work.
	db, err := persist.Open(t.Dir, &persist.Options{NoGC: true})
	if err != nil {
		return err
	}
	for range 2 {
		var b persist.Batch
		for _, p := range k.pairs(0, n) {
			b.Store(kv.Class, p.Key, p.Value)
		}
		_, err := db.Commit(t.Ctx, &b)
		if err := errors.Join(err, db.Checkpoint(t.Ctx)); err != nil {
			return err
		}
	}
	return t.Time(t.Once(n, func() error {
		report, err := db.GC(t.Ctx)
		return errors.Join(err, expect("versions collected", report.Versions, n))
	}), db.Close)
}
