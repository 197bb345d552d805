package reliability

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/persist"
)

func put(key id, name string, size int) change {
	return change{Verb: store, ID: key, Value: sized(name, size)}
}

func by(v verb, key id, name string, size int) change {
	return change{Verb: v, ID: key, Value: sized(name, size)}
}

func del(key id) change       { return change{Verb: remove, ID: key} }
func move(from, to id) change { return change{Verb: rename, ID: from, To: to} }

func stoppedAt(t time.Time) func() time.Time { return func() time.Time { return t } }

// scripts are the workloads that every trial runs. A new kind of write belongs here.
var scripts = map[string]func(*workload){
	"writes":     writes,
	"batches":    batches,
	"collection": collection,
	"background": inBackground,
	"history":    history,
	"purge":      purging,
	"handover":   handover,
	"crowd":      crowd,
	"bulk":       bulk,
	"by hand":    copiedByHand,
	"edited":     editedAfterCrash,
	"closed":     editedAfterClose,
	"repair":     repair,
	"restart":    restart,
	"trees":      trees,
	"queue":      jobs,
	"outbox":     waitingJobs,
	"backup":     backup,
	"stream":     streamed,
	"follow":     following,
	"some keys":  restoringKeys,
	"expiry":     expiring,
	"table":      indexed,
	"import":     importing,

	"transactions": transactions,
	"indexes":      indexes,
	"lease":        leased,
	"view":         viewed,

	"run now":             hurriedJobs(small),
	"run a large job now": hurriedJobs(large),

	"deferred":               deferredWrites,
	"deferred in background": deferredInBackground,
	"deferred by the dead":   deferredByTheDead,
	"deferred without room":  deferredWithoutRoom,

	"edited copy":            editedInACopy,
	"removed after close":    removedAfter((*client).close),
	"removed after recovery": removedAfter(killAndRecover),
	"ttl":                    timeToLive,
	"longer expiry":          lengthenedExpiry,
	"retention":              retainedAgain,
	"clock right":            clockRight,
	"clock set back":         clockSetBack,
	"clock unset":            clockUnset,
}

// writes makes every kind of single write, while another process reads before
// each change to the disk.
func writes(w *workload) {
	m := w.lane("a")
	reader, reading := w.start(persist.Options{ReadOnly: true}), false
	c := w.start(persist.Options{}, func(call simfs.Call) error {
		if inTurn(call) && reading {
			reader.read(m, false)
		}
		return nil
	})
	c.write(m, put("a/k", "first", small))
	reading = !w.machine.Faulty()
	c.write(m, put("a/k", "second", medium))
	c.write(m, by(create, "a/k", "refused", small))
	c.write(m, by(create, "a/deep/er/k", "new", small))
	c.write(m, by(stream, "a/big/k", "big", large))
	c.write(m, by(swap, "a/k", "swapped", small))
	c.write(m, by(update, "a/n", "up", small))
	c.write(m, move("a/k", "a/moved/k"))
	c.write(m, del("a/deep/er/k"))
	reading = false
	c.read(m, false)
	finish(c, m)
}

func batches(w *workload) {
	m, c := w.lane("a", "b"), w.start(persist.Options{})
	c.write(m, put("a/x", "x1", small), put("a/y/y", "y1", medium), put("b/z", "z1", large))
	c.checkpoint()
	c.write(m, by(swap, "a/x", "x2", small), del("a/y/y"), move("b/z", "b/sub/z"))
	c.write(m, put("a/x", "x3", small), by(create, "b/sub/z", "refused", large))
	c.close()
	c.write(m, put("a/t", "t1", small), move("a/t", "a/u"), del("a/x"))
	c.read(m, false)
	finish(c, m)
}

// collection has GC remove versions, keys and folders, and then uses them again.
func collection(w *workload) {
	m, c := w.lane("a"), w.start(persist.Options{NoGC: true})
	c.write(m, put("a/k", "k1", small), put("a/gone/k", "g1", small), put("a/big", "b1", large))
	c.checkpoint()
	c.write(m, put("a/k", "k2", small))
	c.write(m, by(update, "a/gone/k", "g2", small))
	c.write(m, del("a/gone/k"), put("a/big", "b2", large))
	c.gc()
	c.write(m, put("a/gone/other", "o1", small))
	c.checkpoint()
	c.write(m, move("a/gone/other", "a/k2"))
	c.gc()
	c.read(m, false)
	finish(c, m)
}

// inBackground leaves checkpoints and GC to the store, which then removes
// versions that are still in the log.
func inBackground(w *workload) {
	m, c := w.lane("a"), w.start(persist.Options{})
	c.write(m, put("a/k", "k1", small), put("a/old", "o1", small), put("a/gone/k", "g1", small))
	idle(6 * time.Second)
	c.write(m, put("a/k", "k2", small), put("a/big", "b1", large), put("a/brief/k", "s1", small))
	c.write(m, put("a/k", "k3", small), put("a/big", "b2", small), del("a/brief/k"))
	c.write(m, put("a/old", "o2", medium), del("a/gone/k"))
	idle(6 * time.Second)
	c.read(m, false)
	// Close collects as well, with no checkpoint before it.
	c.write(m, put("a/old", "o3", small), del("a/big"))
	c.close()
	finish(c, m)
}

func history(w *workload) {
	m, c := w.lane("kept"), w.start(persist.Options{})
	retained := c.step("retention", func(db *persist.DB) error {
		return db.SetRetention(background, "kept", persist.Retention{All: true})
	})
	var kept []persist.Object
	for i, size := range []int{small, large, medium} {
		next := put("kept/k", fmt.Sprint("v", i), size)
		if c.write(m, next) && retained {
			c.step("get", func(db *persist.DB) error {
				o, err := db.Get(background, "kept", "k")
				if err == nil {
					kept = append(kept, o)
					w.promise(promise{ofStore: stillHas(o.Version, next.Value)})
				}
				return err
			})
		}
	}
	c.write(m, del("kept/k"))
	c.gc()
	if len(kept) > 0 {
		c.step("revert", func(db *persist.DB) error {
			failure, wrong := m.write(write{{Verb: store, ID: "kept/k", Value: labelIn(kept[0])}}, func() error {
				_, err := db.Revert(background, "kept", "k", kept[0].Time)
				return err
			})
			w.must("revert", wrong)
			return failure
		})
	}
	finish(c, m)
}

func stillHas(v persist.Version, want label) func(*persist.DB) error {
	return func(db *persist.DB) error {
		o, err := db.GetAt(background, v.Class, v.Key, v.Time)
		if err == nil && labelIn(o) != want {
			err = fmt.Errorf("version %s is %s, not %s", v, labelIn(o), want)
		}
		return err
	}
}

func purging(w *workload) {
	m, c := w.lane("a"), w.start(persist.Options{NoGC: true})
	c.write(m, put("a/s/k", "secret1", small), put("a/other", "o1", small))
	c.checkpoint()
	c.write(m, put("a/s/k", "secret2", large))
	c.write(m, put("a/s/k", "secret3", medium))
	if c.write(m, change{Verb: purge, ID: "a/s/k"}) {
		w.promise(promise{ofFiles: func(files tree) error {
			if traces := append(files.holding("secret"), files.holding("s/k")...); len(traces) > 0 || files.has("a/s/k") {
				return fmt.Errorf("the purged key has left traces: %v in %v", traces, files.names())
			}
			return nil
		}})
	}
	finish(c, m)
}

func (t tree) has(prefix string) bool {
	return slices.ContainsFunc(t.names(), func(name string) bool { return strings.HasPrefix(name, prefix) })
}

// handover has processes come and go, and die between their writes.
func handover(w *workload) {
	m := w.lane("a")
	first, second := w.start(persist.Options{}), w.start(persist.Options{})
	first.write(m, put("a/k", "k1", small))
	second.write(m, put("a/k", "k2", small), put("a/big", "b1", large))
	first.kill()
	second.checkpoint()
	second.write(m, move("a/k", "a/j"))
	second.kill()
	third := w.start(persist.Options{})
	third.read(m, false)
	third.write(m, put("a/j", "j2", small))
	finish(third, m)
}

// restart has a writer die with a batch logged but not flushed, three times. The
// next to come is a reader, a writer that recovers, and one that was there all along.
func restart(w *workload) {
	m, deaths := w.lane("a"), 0
	die := func() {
		var doomed *client
		doomed = w.start(persist.Options{}, func(c simfs.Call) error {
			if doomed.db != nil && logFlush(c) {
				doomed.proc.Kill()
			}
			return nil
		})
		deaths++
		doomed.write(m, put("a/x", fmt.Sprint("x", deaths), small), put("a/y", fmt.Sprint("y", deaths), small))
		doomed.kill()
	}
	die()
	// A read-only opener cannot write the record again, so after a failed flush
	// it has no way to make it durable.
	if !w.machine.Faulty() {
		w.start(persist.Options{ReadOnly: true}).read(m, false)
	}
	die()
	c := w.start(persist.Options{})
	c.read(m, false)
	die()
	c.checkpoint()
	finish(c, m)
}

// crowd has goroutines of two processes share flushes, beside GC.
func crowd(w *workload) {
	clients := []*client{w.start(persist.Options{}), w.start(persist.Options{})}
	if clients[0].open() && clients[1].open() {
		var all sync.WaitGroup
		for i := range 3 {
			class := fmt.Sprint("c", i)
			m, c, key := w.lane(class), clients[i%2], id(class+"/d/k")
			all.Go(func() {
				c.write(m, put(key, "v1", small), put(key+"2", "w1", small))
				c.write(m, by(update, key, "v2", medium))
				c.write(m, del(key+"2"), move(key, key+"3"))
				c.read(m, false)
			})
		}
		all.Go(func() { _ = clients[1].gc() && clients[0].gc() })
		all.Wait()
	}
	clients[1].close()
	finish(clients[0], w.lane("c0"))
}

// bulk makes the log grow, and the checkpoint flush the whole file system.
func bulk(w *workload) {
	m, c := w.lane("a"), w.start(persist.Options{})
	var batch write
	for i := range 34 {
		batch = append(batch, put(id(fmt.Sprint("a/", i%2, "/k", i)), fmt.Sprint("v", i), medium))
	}
	c.write(m, batch...)
	c.checkpoint()
	finish(c, m)
}
