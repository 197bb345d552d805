package reliability

import (
	"errors"
	"fmt"

	"github.com/fsjournal/fsjournal/persist"
)

// transact is [client.write] through a transaction that first reads the model's classes.
func (c *client) transact(m *model, w ...change) {
	c.step(fmt.Sprint("transaction ", w), func(db *persist.DB) error {
		failure, wrong := m.write(w, func() error {
			err := db.Transact(background, func(tx *persist.Tx) error {
				_, err := stateIn(tx, m.classes)
				for i := 0; i < len(w) && err == nil; i++ {
					err = w[i].performIn(tx)
				}
				return err
			})
			return c.unlessRefusedByARead(err)
		})
		c.must("transaction", wrong)
		return failure
	})
}

// unlessRefusedByARead turns a refusal under a fault into a failure. A transaction refuses by what it has
// read, which settles no write whose outcome is unknown, as the model takes a refusal to do.
func (c *client) unlessRefusedByARead(err error) error {
	if r, _ := resultOf(err); c.machine.Faulty() && (r == conflict || r == notFound) {
		return errAborted
	}
	return err
}

func stateIn(tx *persist.Tx, classes []string) (state, error) {
	var objects []persist.Object
	for _, class := range classes {
		for v, err := range tx.Search(background, persist.Query{Class: class}) {
			var o persist.Object
			if err == nil {
				o, err = tx.Get(background, v.Class, v.Key)
			}
			if errors.Is(err, persist.ErrNotFound) {
				return nil, fmt.Errorf("%s was found, and then absent", idOf(v))
			} else if err != nil {
				return nil, err
			}
			objects = append(objects, o)
		}
	}
	return stateOf(objects), nil
}

// transactions commits across two classes, and has one refused after it has made changes.
func transactions(w *workload) {
	m, c := w.lane("a", "b"), w.start(persist.Options{})
	c.transact(m, put("a/x", "x1", small), by(stream, "b/d/big", "b1", large))
	c.checkpoint()
	c.transact(m, put("a/t", "t1", medium), move("a/t", "a/sub/u"), put("a/x", "x2", small))
	c.transact(m, put("b/new", "refused", large), by(create, "b/new", "refused too", small))
	c.transact(m, put("b/z", "z1", small), move("b/d/big", "b/big"), move("a/x", "a/y"))
	c.read(m, false)
	finish(c, m)
}

// leased has a transaction lose to another process until it takes a lease. Whatever becomes of it,
// that process can write afterwards.
func leased(w *workload) {
	const lossesBeforeLease = 3
	m, other := w.lane("a"), w.lane("b")
	c, rival, losses := w.start(persist.Options{}), w.start(persist.Options{}), 0
	c.step("transaction", func(db *persist.DB) error {
		mine := put("a/k", "won", small)
		failure, wrong := m.write(write{mine}, func() error {
			return db.Transact(background, func(tx *persist.Tx) error {
				if _, err := stateIn(tx, other.classes); err != nil {
					return err
				}
				if losses < lossesBeforeLease {
					losses++
					rival.write(other, put("b/k", fmt.Sprint("rival", losses), small))
				} else if !w.machine.Faulty() && !w.files().has(metaFolder+"/leases/.") {
					w.must("lease", errors.New("the transaction has none"))
				}
				return mine.performIn(tx)
			})
		})
		w.must("transaction", wrong)
		return failure
	})
	rival.write(other, put("b/k", "afterwards", small))
	c.close()
	finish(rival, other)
}

// viewed keeps a view open while another process replaces all that it sees, and collects.
func viewed(w *workload) {
	m, c := w.lane("a"), w.start(persist.Options{NoGC: true})
	c.write(m, put("a/k", "k1", small), put("a/d/big", "b1", large), put("a/gone/k", "g1", small))
	c.checkpoint()
	reader := w.start(persist.Options{ReadOnly: true, CacheSize: -1})
	reader.step("view", func(db *persist.DB) error {
		return db.View(background, func(tx *persist.Tx) error {
			then := m.clone()
			c.write(m, put("a/k", "k2", small), put("a/d/big", "b2", small), del("a/gone/k"), put("a/new/k", "n1", small))
			c.checkpoint()
			c.gc()
			s, err := stateIn(tx, m.classes)
			if err == nil {
				w.must("view", then.saw(s, false))
			}
			return err
		})
	})
	c.gc()
	finish(c, m)
}
