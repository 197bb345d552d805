package reliability

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/persist"
)

// today is a time at which a clock counts as set. The one that scripts get by default does not.
var today = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

// startAt starts a client whose clock shows t, and returns a function that sets that clock.
func (w *workload) startAt(t time.Time) (c *client, setClock func(time.Time)) {
	var skew atomic.Int64
	setClock = func(t time.Time) { skew.Store(int64(time.Until(t))) }
	setClock(t)
	now := func() time.Time { return time.Now().Add(time.Duration(skew.Load())) }
	return w.start(persist.Options{Clock: now, NoGC: true}), setClock
}

func (c *client) retain(class string, r persist.Retention) bool {
	return c.step("retention", func(db *persist.DB) error { return db.SetRetention(background, class, r) })
}

// store writes to a class that no model follows.
func (c *client) store(key id, value label, opts ...persist.WriteOption) (v persist.Version, ok bool) {
	ok = c.step("store", func(db *persist.DB) (err error) {
		class, name := key.split()
		v, err = db.Store(background, class, name, value.value(), opts...)
		return err
	})
	return v, ok
}

func (c *client) stored(key id, value label, opts ...persist.WriteOption) bool {
	_, ok := c.store(key, value, opts...)
	return ok
}

func hasKeys(db *persist.DB, class string, want ...string) error {
	objects, err := db.FetchPrefix(background, class, "")
	var keys []string
	for _, o := range objects {
		keys = append(keys, o.Key)
	}
	if err == nil && !slices.Equal(keys, want) {
		err = fmt.Errorf("the class %q has the keys %q, not %q", class, keys, want)
	}
	return err
}

// keysAt promises which keys a reader finds in a class when its clock shows t.
func keysAt(t time.Time, class string, want ...string) promise {
	return promise{ofDisk: func(p *simfs.Process) error {
		db, err := persist.Open(p.Path(crashtest.StoreDir), &persist.Options{ReadOnly: true, Clock: stoppedAt(t)})
		if err != nil {
			return err
		}
		if err := errors.Join(hasKeys(db, class, want...), db.Close()); err != nil {
			return fmt.Errorf("at %s: %w", t, err)
		}
		return nil
	}}
}

// timeToLive has GC collect keys whose TTL is over. No crash may uncover an older value,
// or lose one that the class keeps.
func timeToLive(w *workload) {
	c, setClock := w.startAt(today)
	older, brief, later := sized("older", small), sized("brief", small), today.Add(time.Hour)
	if c.stored("e/sub/k", older) && c.checkpoint() && c.stored("e/sub/k", brief, persist.TTL(time.Minute)) {
		w.promise(keysAt(later, "e"))
	}
	if c.retain("kept", persist.Retention{All: true}) {
		if v, ok := c.store("kept/k", older); ok && c.stored("kept/k", brief, persist.TTL(time.Minute)) {
			w.promise(keysAt(later, "kept"))
			w.promise(promise{ofStore: stillHas(v, older)})
		}
	}
	setClock(later)
	if c.gc() && !w.machine.Faulty() && w.files(metaFolder).has("e/sub") {
		w.must("gc", errors.New("the expired key is still there"))
	}
	finish(c, w.lane("a"))
}

// lengthenedExpiry must neither bring back a key that has expired, nor lose one that has not.
func lengthenedExpiry(w *workload) {
	c, setClock := w.startAt(today)
	ok := c.retain("e", persist.Retention{Expire: time.Hour}) && c.stored("e/gone", sized("gone", small))
	setClock(today.Add(50 * time.Minute))
	if ok && c.stored("e/kept", sized("kept", small)) {
		now := today.Add(70 * time.Minute)
		setClock(now)
		w.promise(keysAt(now, "e", "kept"))
		if c.retain("e", persist.Retention{Expire: 24 * time.Hour}) {
			w.promise(keysAt(now.Add(2*time.Hour), "e", "kept"))
		}
	}
	finish(c, w.lane("a"))
}

// clockRight makes a new store's first write with nothing to record about the clock,
// which would flush the folders above the store.
func clockRight(w *workload) {
	c, _ := w.startAt(today)
	c.write(w.lane("a"), put("a/k", "k1", small))
	c.kill()
}

// clockSetBack writes keys again that were written or deleted while the clock was ahead.
func clockSetBack(w *workload) {
	m := w.lane("a")
	c, setClock := w.startAt(today.AddDate(10, 0, 0))
	c.write(m, put("a/d/k", "k1", small), put("a/d/dead", "d1", small))
	c.write(m, del("a/d/dead"))
	c.checkpoint()
	c.gc()
	c.close()
	setClock(today)
	c.write(m, put("a/d/dead", "d2", small))
	c.write(m, put("a/d/k", "k2", small), put("a/new", "n1", small))
	c.read(m, false)
	finish(c, m)
}

// clockUnset writes a key before the clock is set. Its lifetime starts when that happens.
func clockUnset(w *workload) {
	m := w.lane("a")
	c, setClock := w.startAt(time.Unix(10, 0))
	if c.retain("e", persist.Retention{Expire: time.Hour}) && c.stored("e/k", sized("early", small)) {
		w.promise(keysAt(today.Add(30*time.Minute), "e", "k"))
		setClock(today)
		if c.write(m, put("a/k", "k1", small)) && !w.machine.Faulty() {
			w.promise(keysAt(today.Add(2*time.Hour), "e"))
		}
	}
	finish(c, m)
}
