package reliability

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/queue"
)

func trees(w *workload) {
	m, c := w.lane("a"), w.start(persist.Options{})
	c.write(m, put("a/t/stale", "s1", small), put("a/t/sub/big", "b1", large))
	c.write(m, change{Verb: moveTree, ID: "a/t", To: "a/u/v"})
	c.write(m, by(storeTree, "a/u/v", "leaf", small))
	c.gc()
	c.write(m, change{Verb: removeTree, ID: "a/u"})
	c.read(m, false)
	finish(c, m)
}

// jobs takes one job through AckWith, and one through failure and revival. Each
// must always be in exactly one place.
func jobs(w *workload) {
	c := w.start(persist.Options{})
	c.step("queue", func(db *persist.DB) error {
		q, err := queue.Open(background, db, "q", &queue.Options{Attempts: 1, Backoff: func(int) time.Duration { return 0 }})
		if err != nil {
			return err
		}
		for _, value := range []label{sized("good", small), sized("bad", large)} {
			if _, err := q.Put(background, value.value()); err != nil {
				return err
			}
			w.promise(promise{ofStore: heldOnce(value, "q", "done")})
		}
		good, err := q.TryTake(background)
		if err != nil {
			return err
		}
		var result persist.Batch
		result.Store("done", "result", good.Data)
		if err := good.AckWith(background, &result); err != nil {
			return err
		}
		w.promise(promise{ofStore: heldOnce(labelOf(good.Data), "done")})
		bad, err := q.TryTake(background)
		if err == nil {
			err = bad.Fail(background, errors.New("it is bad"))
		}
		if err != nil {
			return err
		}
		return q.Revive(background, bad.ID)
	})
	finish(c, w.lane("a"))
}

func heldOnce(value label, classes ...string) func(*persist.DB) error {
	return func(db *persist.DB) error {
		s, err := readState(db, classes...)
		var holders []id
		for key, held := range s {
			if held == value {
				holders = append(holders, key)
			}
		}
		if err == nil && len(holders) != 1 {
			err = fmt.Errorf("%s is under the keys %v", value, holders)
		}
		return err
	}
}

// backup makes a copy, which must be whole once that has returned, and until
// then either whole or not a store that holds anything.
func backup(w *workload) {
	const folder = "backups/first"
	m, c := w.lane("a"), w.start(persist.Options{Retention: map[string]persist.Retention{"a": {Versions: 2}}})
	c.write(m, put("a/k", "k1", small), put("a/d/big", "b1", large), put("a/dead", "d1", small))
	c.write(m, put("a/k", "k2", small), del("a/dead"))
	then := m.clone()
	copyHolds := func(finished bool) promise {
		return promise{ofDisk: func(p *simfs.Process) error {
			db, err := persist.Open(p.Path(folder), &persist.Options{ReadOnly: true})
			if !finished && (strings.Contains(fmt.Sprint(err), "did not finish") || errors.Is(err, fs.ErrNotExist)) {
				return nil
			} else if err != nil {
				return err
			}
			s, err := readState(db, "a")
			if err == nil && (finished || len(s) > 0) {
				err = then.clone().saw(s, false)
			}
			if kept, _ := db.Retention("a"); finished && kept.Versions != 2 {
				err = errors.Join(err, fmt.Errorf("its retention is %+v", kept))
			}
			return errors.Join(err, db.Close())
		}}
	}
	w.promise(copyHolds(false))
	for range 2 { // a second attempt finds what a failed one has left
		if c.step("backup", func(db *persist.DB) error {
			_, err := db.Backup(background, c.proc.Path(folder), nil)
			return err
		}) {
			w.promise(copyHolds(true))
			break
		}
	}
	finish(c, m)
}

// repair replaces a log that is damaged after its first record, which it must
// salvage. If the repair is cut off, running it again finishes it.
func repair(w *workload) {
	mend := func(p *simfs.Process) error {
		_, err := persist.Check(background, p.Path(crashtest.StoreDir), &persist.CheckOptions{Repair: true})
		return err
	}
	m, c := w.lane("a"), w.start(persist.Options{})
	stored := c.write(m, put("a/k", "salvaged", small)) && c.plant(sized("spoiled", small)) != "" && c.plant(sized("later", small)) != ""
	c.kill()
	if stored {
		w.promise(promise{ofDisk: mend})
		w.byHand(func(dir string) error {
			path, err := spoil(dir, "spoiled")
			return errors.Join(err, vfs.At(dir).SyncFile(path))
		})
		w.promise(promise{ofFiles: func(files tree) error {
			if len(files.holding("?poiled")) == 0 {
				return fmt.Errorf("the damaged log is lost: %v", files.names())
			}
			return nil
		}})
		p := w.machine.StartProcess()
		if !w.may("repair", mend(p)) {
			w.machine.Mend()
			w.must("repair", mend(p))
		}
	}
	finish(w.start(persist.Options{}), m)
}

// expiring has GC remove an expired key. No crash may uncover its older value,
// even if the class no longer expires by then.
func expiring(w *workload) {
	c := w.start(persist.Options{NoGC: true})
	store := func(value string) bool {
		return c.step("store", func(db *persist.DB) error {
			_, err := db.Store(background, "e", "sub/k", value)
			return err
		})
	}
	if c.retain("e", persist.Retention{All: true, Expire: time.Second}) && store("older") && store("newer") {
		w.promise(promise{ofStore: func(db *persist.DB) error {
			for v, err := range db.History(background, "e", "sub/k") {
				var newest persist.Object
				if err == nil {
					newest, err = db.GetAt(background, "e", "sub/k", v.Time)
				}
				if err == nil && newest.String() != "newer" {
					err = fmt.Errorf("the expired key's newest version holds %q", newest)
				}
				return err
			}
			return nil
		}})
		idle(6 * time.Second)
		c.gc()
		c.retain("e", persist.Retention{All: true})
	}
	finish(c, w.lane("a"))
}

// retainedAgain has a process die before its retention is flushed. The next sets the same
// one, which it finds in place.
func retainedAgain(w *workload) {
	want, replaced := persist.Retention{Versions: 3}, false
	var doomed *client
	doomed = w.start(persist.Options{}, func(c simfs.Call) error {
		if replaced {
			doomed.proc.Kill()
		}
		replaced = replaced || c.Op == simfs.Replace && strings.HasSuffix(c.Path, ".retention.json")
		return nil
	})
	doomed.retain("r", want)
	doomed.kill()
	c := w.start(persist.Options{})
	if c.retain("r", want) {
		w.promise(promise{ofStore: func(db *persist.DB) error {
			got, err := db.Retention("r")
			if err == nil && got != want {
				err = fmt.Errorf("the retention is %+v", got)
			}
			return err
		}})
	}
	finish(c, w.lane("a"))
}

// indexed renames a table's row, whose index must follow it or stay with it.
func indexed(w *workload) {
	table := func(db *persist.DB) (*persist.Table[string], error) {
		return persist.NewTable(db, &persist.TableOptions[string]{Class: "t", Index: func(name string) string { return name }})
	}
	w.promise(promise{ofStore: func(db *persist.DB) error {
		rows, err := db.FetchPrefix(background, "t", "")
		if err != nil {
			return err
		}
		t, err := table(db)
		for i := 0; i < len(rows) && err == nil; i++ {
			_, err = t.Lookup(background, rows[i].String())
		}
		return err
	}})
	c := w.start(persist.Options{})
	for _, name := range []string{"first", "second"} {
		c.step("table", func(db *persist.DB) error {
			t, err := table(db)
			if err == nil {
				_, err = t.Store(background, "row", name)
			}
			return err
		})
	}
	finish(c, w.lane("a"))
}

func importing(w *workload) {
	c := w.start(persist.Options{})
	if c.step("import", func(db *persist.DB) error {
		_, err := db.Import(background, "i", "testdata/tree", nil)
		return err
	}) {
		w.promise(promise{ofStore: func(db *persist.DB) error {
			files, err := db.FetchPrefix(background, "i", "")
			if got := fmt.Sprintf("%q", files); err == nil && got != `["one\n" "two\n"]` {
				err = fmt.Errorf("the imported files are %s", got)
			}
			return err
		}})
	}
	finish(c, w.lane("a"))
}
