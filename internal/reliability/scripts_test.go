package reliability

import (
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fsjournal/fsjournal/internal/crashtest"
	"github.com/fsjournal/fsjournal/internal/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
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

// recovery is the script that follows every crash.
func recovery(w *workload) {
	if w.clean {
		w.checkFiles("after a clean Close and a crash")
	}
	files := w.files(metaFolder)
	for _, p := range w.promises {
		if p.ofFiles != nil {
			w.must("the files", p.ofFiles(w.files()))
		}
	}
	// What a reader is shown binds the writer, so only half the recoveries have one.
	if len(files) > 0 && crc32.ChecksumIEEE([]byte(strings.Join(files.names(), "")))%2 == 0 {
		reader := w.start(persist.Options{ReadOnly: true})
		reader.readAll(false)
		defer reader.readAll(false)
	}

	// A clock that has gone back must not let an old version win.
	c := w.start(persist.Options{Clock: stoppedAt(time.Unix(0, 0))})
	c.readAll(true)
	w.checkFiles("after Open")
	again := sized(fmt.Sprint("again", len(files)), small)
	for _, m := range w.lanes() {
		c.write(m, change{Verb: store, ID: id(m.classes[0] + "/gone/k"), Value: again})
	}
	c.gc()
	c.readAll(true)
	for _, p := range w.promises {
		if p.ofStore != nil {
			c.step("the store", p.ofStore)
		}
	}
	c.close()
	for name := range w.files(metaFolder) {
		if strings.Contains(name, ".tmp-") {
			w.must("gc", fmt.Errorf("%s is left over", name))
		}
	}
}

// finish shows that a store that stayed open through a fault works once it is over.
func finish(c *client, m *model) {
	c.machine.Mend()
	c.write(m, put(id(m.classes[0]+"/k"), "last", small))
	c.gc()
	c.readAll(true)
	c.close()
}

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
}

// writes makes every kind of single write, while another process reads before
// each change to the disk.
func writes(w *workload) {
	m := w.lane("a")
	reader, reading := w.start(persist.Options{ReadOnly: true}), false
	c := w.start(persist.Options{}, func(call simfs.Call) error {
		if reading && (call.Op.Changes() || call.Op.Flushes()) {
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
	for i, size := range []int{small, large, medium} {
		next := put("kept/k", fmt.Sprint("v", i), size)
		if c.write(m, next) && retained {
			c.step("get", func(db *persist.DB) error {
				o, err := db.Get(background, "kept", "k")
				if err == nil {
					w.promise(promise{ofStore: stillHas(o.Version, next.Value)})
				}
				return err
			})
		}
	}
	c.write(m, del("kept/k"))
	c.gc()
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
			// Recovery keeps a copy of a torn file, but none is torn in a purged folder.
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

// eitherSurvives promises that some file holds one of the values, whole.
func eitherSurvives(values ...label) promise {
	return promise{ofFiles: func(files tree) error {
		for content := range maps.Values(files) {
			if slices.Contains(values, labelOf([]byte(content))) {
				return nil
			}
		}
		return fmt.Errorf("no file holds any of %v: %v", values, files.names())
	}}
}

// plant stores a value in a class that no model follows.
func (c *client) plant(value label) (path string) {
	c.step("plant", func(db *persist.DB) error {
		v, err := db.Store(background, "hand", "k", value.value())
		if err == nil {
			path = strings.TrimPrefix(db.Path(v), c.proc.Path(crashtest.StoreDir))
		}
		return err
	})
	return path
}

// copiedByHand has GC remove a version whose successor nobody has flushed.
func copiedByHand(w *workload) {
	c, old, copied := w.start(persist.Options{}), sized("old", small), sized("copied", medium)
	if c.plant(old) != "" && c.checkpoint() {
		// If the system fails to write the copy and drops it, nobody has it to restore.
		if !w.machine.Fault.Evict {
			w.promise(eitherSurvives(old, copied))
		}
		w.byHand(func(dir string) error {
			return writeByHand(versionPath(dir, "hand/k", time.Now().Add(time.Second)), copied.value())
		})
		idle(70 * time.Second)
		if c.gc() && !w.machine.Faulty() && len(w.files(metaFolder).holding(string(old))) > 0 {
			w.must("gc", errors.New("the old version is still there"))
		}
	}
	finish(c, w.lane("a"))
}

// editedAfterCrash has recovery move a person's edit aside.
func editedAfterCrash(w *workload) {
	c, edit := w.start(persist.Options{}), sized("edit", small)
	path := c.plant(sized("committed", small))
	c.kill()
	if path != "" {
		w.byHand(func(dir string) error {
			if err := writeByHand(dir+path, edit.value()); err != nil {
				return err
			}
			fsys := vfs.At(dir)
			return errors.Join(fsys.SyncFile(dir+path), fsys.SyncDir(dir+"/hand"), fsys.SyncDir(dir))
		})
		w.promise(eitherSurvives(edit))
	}
	finish(w.start(persist.Options{}), w.lane("a"))
}
