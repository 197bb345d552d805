package reliability

import (
	"strings"
	"syscall"
	"time"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/persist"
)

func deferred(c change) change {
	c.Deferred = true
	return c
}

// deferredWrites defers every kind of write, over files and over other deferred writes, while
// another process reads before each change to the disk.
func deferredWrites(w *workload) {
	m := w.lane("a")
	reader, reading := w.start(persist.Options{ReadOnly: true}), false
	c := w.start(persist.Options{}, func(call simfs.Call) error {
		if inTurn(call) && reading {
			reader.read(m, false)
		}
		return nil
	})
	c.write(m, put("a/k", "k1", small), put("a/old", "o1", small))
	c.checkpoint()
	reading = !w.machine.Faulty()
	c.write(m, deferred(put("a/k", "k2", medium)), deferred(put("a/brief/k", "b1", small)), deferred(put("a/mixed", "m1", small)))
	c.write(m, deferred(by(swap, "a/k", "k3", small)), deferred(del("a/old")), del("a/mixed"))
	c.write(m, deferred(by(update, "a/brief/k", "b2", small)))
	c.write(m, deferred(move("a/brief/k", "a/moved/k")))
	c.write(m, deferred(put("a/big", "big", large)))
	c.gc()
	reading = false
	c.write(m, deferred(put("a/k", "k4", small)), deferred(put("a/secret", "s1", small)))
	c.write(m, change{Verb: purge, ID: "a/secret"})
	c.write(m, deferred(del("a/moved/k")))
	c.close()
	finish(c, m)
}

// deferredInBackground has GC run between the rounds, and before a checkpoint.
func deferredInBackground(w *workload) {
	m, c := w.lane("a"), w.start(persist.Options{})
	c.write(m, put("a/k", "k1", small), put("a/old", "o1", small))
	idle(5900 * time.Millisecond)
	for _, name := range []string{"2", "3", "4"} {
		c.write(m, deferred(put("a/k", "k"+name, small)), deferred(put("a/d/"+id(name), "d"+name, small)))
		c.write(m, deferred(put("a/k", "kk"+name, small)), deferred(del("a/d/2")), deferred(del("a/old")))
		idle(time.Second)
	}
	c.read(m, false)
	finish(c, m)
}

// deferredByTheDead has a writer die half way through a round. Another then finds a file of a key that it has deleted.
func deferredByTheDead(w *workload) {
	m, dying := w.lane("a"), false
	var first *client
	first = w.start(persist.Options{}, func(c simfs.Call) error {
		if dying && c.Op.Changes() && w.files(metaFolder).has("a/k.") {
			first.proc.Kill()
		}
		return nil
	})
	second := w.start(persist.Options{})
	second.read(m, false)
	first.write(m, deferred(put("a/k", "k1", small)), deferred(put("a/other", "o1", small)))
	dying = true
	first.checkpoint()
	first.kill()
	second.write(m, deferred(del("a/k")))
	second.checkpoint()
	second.close()
	finish(second, m)
}

// deferredWithoutRoom has no room for a deferred file while large values are written and deleted, and over two restarts.
func deferredWithoutRoom(w *workload) {
	m, full := w.lane("a"), false
	noRoom := func(c simfs.Call) error {
		if full && (c.Op == simfs.Link || c.Op == simfs.Rename) && strings.Contains(c.Path, "/a/waiting.") {
			return syscall.ENOSPC
		}
		return nil
	}
	c := w.start(persist.Options{NoGC: true}, noRoom)
	c.write(m, put("a/x", "x1", small), put("a/y", "y1", small), put("a/big", "big", large))
	full = c.write(m, deferred(put("a/waiting", "w1", medium)), deferred(put("a/d/k", "d1", small)))
	c.gc()
	c.write(m, del("a/big"), del("a/d/k"))
	c.gc()
	for _, key := range []id{"a/x", "a/y"} {
		c.kill()
		c = w.start(persist.Options{NoGC: true}, noRoom)
		c.write(m, del(key))
		c.read(m, false)
	}
	full = false
	finish(c, m)
}
