package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/bench/internal/harness"
	"github.com/fsjournal/fsjournal/bench/internal/kv"
	"github.com/fsjournal/fsjournal/persist"
)

const (
	bytesPerKey = 150 // of memory, beside the cache
	readStride  = 16
)

// on is [engineWork.against] with each contestant's own copy of a keyset.
func (work engineWork) on(k keyset, rivals ...kv.Engine) []harness.Contestant {
	contestants := work.against(rivals)
	for i, e := range append([]kv.Engine{kv.FSJournal}, rivals...) {
		contestants[i].Fixture = k.fixture(e)
	}
	return contestants
}

func (s scale) readRows() []harness.Row {
	largest := s.keys[len(s.keys)-1]
	hot, pages := flat(s.hot, usualValue), flat(s.pages, 4<<10)
	var rows []harness.Row
	for i, n := range s.keys {
		rivals := databases
		if i == 0 {
			rivals = peers
		}
		rows = append(rows, s.cached("get-"+short(n), flat(n, usualValue), rivals))
	}
	rows = append(rows,
		s.cached("get-nested-"+short(largest), nested(largest, usualValue), databases),
		s.cached("get-100B", flat(s.keys[0], 100), peers))
	// With large values, the copy that all must make is most of the cost.
	for _, row := range []harness.Row{s.cached("get-4KiB", pages, databases), s.cached("get-1MiB", flat(max(2, s.writes/80), maxValue), peers)} {
		row.Targets = nil
		rows = append(rows, row)
	}

	busy := flat(s.keys[1], usualValue)
	busy.name += "-busy"
	quarter := int64(pages.n * pages.valueSize / 4)
	rows = append(rows, harness.Row{
		Name: "get-beside-writer", About: "cached reads among " + long(busy.n) + " keys that another process overwrites (a goroutine, where only that can)",
		Contestants: s.getBesideWriter(busy).on(busy, databases...),
		Targets:     []harness.Target{twiceTheDatabases},
	}, harness.Row{
		Name: "get-uncached", About: "reads among " + long(hot.n) + " keys with no cache",
		Contestants: append(s.get(hot, hot.n, -1).on(hot), s.readLimit(hot)),
		Targets:     []harness.Target{harness.Within("time", harness.Cost, 1.3, "limit-read")},
	}, harness.Row{
		Name: "get-overflow", About: fmt.Sprintf("reads among %s values of 4 KiB, four times the cache", long(pages.n)),
		Contestants: append(s.get(pages, pages.n, quarter).on(pages, databases...), s.readLimit(pages)),
		Targets:     []harness.Target{harness.AtMost("memory per key, with the cache", harness.HeapPerItem, bytesPerKey+float64(quarter)/float64(pages.n))},
	})
	for _, shape := range shapes {
		k, suffix := shape.keys(largest, usualValue), shape.name+"-"+short(largest)
		rows = append(rows, harness.Row{
			Name: "search-" + suffix, About: fmt.Sprintf("100 keys by prefix among %s, %s", long(k.n), shape.name),
			Contestants: s.search(k, 200).on(k, databases...),
			Targets:     []harness.Target{harness.Faster(2, kv.SQLite.Name)},
		}, harness.Row{
			Name: "memory-" + suffix, About: fmt.Sprintf("a first listing of %s keys, %s, per key", long(k.n), shape.name),
			Contestants: listAll(k).on(k),
			Targets:     []harness.Target{harness.AtMost("memory per key", harness.HeapPerItem, bytesPerKey)},
		}, s.openRow("open-"+suffix, k))
	}
	return append(rows, s.openRow("open-flat-"+short(s.keys[0]), flat(s.keys[0], usualValue)), s.openAfterWriteRow(flat(largest, usualValue)))
}

var shapes = []struct {
	name string
	keys func(n, valueSize int) keyset
}{{"flat", flat}, {"nested", nested}}

var twiceTheDatabases = harness.Faster(2, "every database", names(databases...)...)

func (s scale) cached(name string, k keyset, rivals []kv.Engine) harness.Row {
	return harness.Row{
		Name: name, About: fmt.Sprintf("cached reads of %s among %s values of %s", long(min(k.n, s.hot)), long(k.n), harness.Bytes(float64(k.valueSize))),
		Contestants: s.get(k, s.hot, kv.DefaultCache).on(k, rivals...),
		Targets:     []harness.Target{twiceTheDatabases},
	}
}

// reading returns a step that reads the pairs round and round.
func reading(t *harness.Trial, span time.Duration, get func(string) ([]byte, error), pairs []kv.Pair) func() error {
	return t.Sustain(span, readStride, func(i int) error {
		p := &pairs[i%len(pairs)]
		value, err := get(p.Key)
		if err != nil || len(value) == len(p.Value) {
			return err
		}
		return fmt.Errorf("%q holds %d bytes, not %d", p.Key, len(value), len(p.Value))
	})
}

// get checks every value of the working set, which warms the caches, and then times reads.
func (s scale) get(k keyset, working int, cache int64) engineWork {
	return func(t *harness.Trial, e kv.Engine) error {
		pairs, o := k.sample(working), k.options()
		o.Cache = cache
		return withStore(e, t.Path(k.fixture(e)), o, func(store kv.Store) error {
			before := harness.LiveHeap()
			if err := verify(store.Get, pairs); err != nil {
				return err
			}
			t.Sample.Heap, t.Sample.Items = harness.LiveHeap()-before, k.n
			return t.Time(reading(t, s.span, store.Get, pairs))
		})
	}
}

func (s scale) getBesideWriter(k keyset) engineWork {
	return func(t *harness.Trial, e kv.Engine) error {
		pairs := k.sample(k.n)
		return withStore(e, t.Path(k.fixture(e)), k.options(), func(store kv.Store) error {
			writeUntil := func(stop <-chan struct{}) error {
				for i := 0; ; i++ {
					p := pairs[scatter(i)%uint32(k.n)]
					if err := store.Put(p.Key, p.Value); err != nil {
						return err
					}
					select {
					case <-stop:
						return collect(store)()
					default:
					}
				}
			}
			if t.Worker > 0 {
				t.Profiles = "" // the reader is what is measured
				return t.Time(func() error { return writeUntil(t.Dismissed()) })
			}
			if err := verify(store.Get, pairs); err != nil {
				return err
			}
			read := reading(t, 3*s.span, store.Get, pairs)
			if e.Shared {
				crew, err := t.Hire(1)
				if err != nil {
					return err
				}
				return errors.Join(t.Time(crew.Start, read), crew.Dismiss())
			}
			stop, stopped := make(chan struct{}), make(chan error)
			go func() { stopped <- writeUntil(stop) }()
			err := t.Time(read)
			close(stop)
			return errors.Join(err, <-stopped)
		})
	}
}

// readLimit reads fsjournal's own files, given their paths.
func (s scale) readLimit(k keyset) harness.Contestant {
	fixture := k.fixture(kv.FSJournal)
	return harness.Contestant{Name: "limit-read", Fixture: fixture, Run: func(t *harness.Trial) error {
		db, err := persist.Open(t.Path(fixture), &persist.Options{ReadOnly: true, CacheSize: -1})
		if err != nil {
			return err
		}
		pairs := k.sample(k.n)
		for i := 0; i < len(pairs) && err == nil; i++ {
			var o persist.Object
			o, err = db.Get(t.Ctx, kv.Class, pairs[i].Key)
			pairs[i].Key = db.Path(o.Version)
		}
		read := func(path string) ([]byte, error) { return kv.ReadLocked(path, k.valueSize) }
		if err := errors.Join(err, db.Close(), verify(read, pairs)); err != nil {
			return err
		}
		return t.Time(reading(t, s.span, read, pairs))
	}}
}

// search looks up some groups of keys, each once before the clock starts.
func (s scale) search(k keyset, groups int) engineWork {
	return func(t *harness.Trial, e kv.Engine) error {
		pairs := k.pairs(0, min(groups, k.n/groupSize))
		return withStore(e, t.Path(k.fixture(e)), k.options(), func(store kv.Store) error {
			db := store.(kv.Database)
			for _, p := range pairs {
				found, err := db.Keys(groupOf(p.Key))
				if err != nil || !slices.IsSorted(found) || !slices.Contains(found, p.Key) {
					return errors.Join(fmt.Errorf("search for the group of %q gave %q", p.Key, found), err)
				}
			}
			return t.Time(t.Sustain(s.span, 1, func(i int) error {
				found, err := db.Keys(groupOf(pairs[i%len(pairs)].Key))
				return errors.Join(err, expect("keys found", len(found), groupSize))
			}))
		})
	}
}

func listAll(k keyset) engineWork {
	return func(t *harness.Trial, e kv.Engine) error {
		return withStore(e, t.Path(k.fixture(e)), k.options(), func(store kv.Store) error {
			before := harness.LiveHeap()
			err := t.Time(func() error {
				found, err := store.(kv.Database).Keys("")
				t.Sample.Ops, t.Sample.Items = len(found), len(found)
				// The growth rows may have added some.
				return errors.Join(err, expect("keys listed", min(len(found), k.n), k.n))
			})
			t.Sample.Heap = harness.LiveHeap() - before
			return err
		})
	}
}

// open times Open and a first Get. If afterWrite is true, another handle has just stored that key.
func (s scale) open(k keyset, afterWrite bool) engineWork {
	first := k.pairs(0, 1)
	return func(t *harness.Trial, e kv.Engine) error {
		dir := t.Path(k.fixture(e))
		write := func() error {
			return withStore(e, dir, k.options(), func(store kv.Store) error { return store.Put(first[0].Key, first[0].Value) })
		}
		return t.Time(t.Sustain(s.span, 1, func(int) error {
			if afterWrite {
				if err := t.Untimed(write); err != nil {
					return err
				}
			}
			store, err := e.Open(dir, k.options())
			if err != nil {
				return err
			}
			return errors.Join(verify(store.Get, first), t.Untimed(store.Close))
		}))
	}
}

func (s scale) openAfterWriteRow(k keyset) harness.Row {
	return harness.Row{
		Name: "open-after-write-" + short(k.n), About: "Open and a first Get among " + long(k.n) + " keys in one folder, just after a write to it",
		Contestants: s.open(k, true).on(k, kv.SQLite),
		Targets:     []harness.Target{harness.AtMost("time", harness.Cost, (2 * time.Millisecond).Seconds())},
	}
}

func (s scale) openRow(name string, k keyset) harness.Row {
	first, fixture := k.pairs(0, 1), k.fixture(kv.FSJournal)
	list := harness.Contestant{Name: "limit-list", Fixture: fixture, Run: func(t *harness.Trial) error {
		path := filepath.Join(t.Path(fixture), kv.Class, filepath.Dir(first[0].Key))
		return t.Time(t.Sustain(s.span, 1, func(int) error {
			folder, err := os.Open(path)
			if err != nil {
				return err
			}
			_, err = folder.Readdirnames(0)
			return errors.Join(err, folder.Close())
		}))
	}}
	return harness.Row{
		Name: name, About: "Open and a first Get among " + long(k.n) + " keys",
		Contestants: append(s.open(k, false).on(k, kv.SQLite), list),
		Targets:     []harness.Target{harness.Within("time", harness.Cost, 1.5, list.Name).Plus(time.Millisecond)},
	}
}
