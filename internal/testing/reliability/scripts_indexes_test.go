package reliability

import (
	"cmp"
	"errors"
	"fmt"
	"maps"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
)

// labelled returns the class "a" as a table, in which no two rows may have one label.
func labelled(db *persist.DB) (*persist.Table[string], error) {
	return persist.NewTable(db, &persist.TableOptions[string]{Class: "a", Indexes: map[string]persist.Index[string]{
		"label": {Unique: true, Fields: func(value string) []any { return []any{string(labelOf([]byte(value)))} }},
	}})
}

// stateByIndex returns all rows, which must come in the order of their labels.
func stateByIndex(table *persist.Table[string]) (state, error) {
	s, last := state{}, label("")
	for row, err := range table.Find(background, persist.IndexQuery{Index: "label"}) {
		if err != nil {
			return nil, err
		}
		next := labelOf([]byte(row.Value))
		if next < last {
			return state{"out of order": next}, nil
		}
		s[idOf(row.Version)], last = next, next
	}
	return s, nil
}

// tableUser is a client with a table that it keeps for as long as its store is open.
type tableUser struct {
	*client
	table *persist.Table[string]
}

func (c *tableUser) withTable(what string, use func() error) {
	c.step(what, func(db *persist.DB) (err error) {
		if c.table == nil {
			c.table, err = labelled(db)
		}
		return errors.Join(err, use())
	})
}

func (c *tableUser) find(m *model) {
	c.withTable("find", func() error {
		s, err := stateByIndex(c.table)
		if err == nil {
			c.must("the index", m.saw(s, false))
		}
		return err
	})
}

// storeRows deletes and stores rows in one transaction.
func (c *tableUser) storeRows(m *model, w ...change) {
	c.withTable(fmt.Sprint("rows ", w), func() error {
		failure, wrong := m.write(w, func() error {
			err := c.db.Transact(background, func(tx *persist.Tx) (err error) {
				for i := 0; i < len(w) && err == nil; i++ {
					_, key := w[i].ID.split()
					if w[i].Verb == remove {
						err = vfs.Ignore(w[i].performIn(tx), persist.ErrNotFound)
					} else {
						_, err = c.table.In(tx).Store(background, key, w[i].Value.value())
					}
				}
				return err
			})
			return c.unlessRefusedByARead(err)
		})
		c.must("rows", wrong)
		return failure
	})
}

// indexes has two processes follow a class with their indexes, while one writes through its table and past it.
// An index that has met a fault must be right once that has ended.
func indexes(w *workload) {
	m := w.lane("a")
	w.promise(promise{ofStore: func(db *persist.DB) error {
		table, tableErr := labelled(db)
		want, err := readState(db, "a")
		if err := errors.Join(tableErr, err); err != nil {
			return err
		}
		got, err := stateByIndex(table)
		if err == nil && !maps.Equal(got, want) {
			err = fmt.Errorf("the index has %v, and the rows are %v", got, want)
		}
		return err
	}})
	writer, reader := &tableUser{client: w.start(persist.Options{})}, &tableUser{client: w.start(persist.Options{ReadOnly: true})}
	writer.write(m, put("a/old", "before the index", small))
	writer.storeRows(m, put("a/1", "ann", small), put("a/d/2", "bob", large))
	reader.find(m)
	writer.storeRows(m, del("a/1"), put("a/3", "ann", small))
	writer.write(m, put("a/4", "past the table", medium), del("a/old"))
	writer.withTable("duplicate", func() error {
		s, err := readState(writer.db, "a")
		if err != nil || s["a/3"] == "" {
			return err
		}
		// The function fails in any case, so the store must stay as it is.
		return vfs.Ignore(writer.db.Transact(background, func(tx *persist.Tx) error {
			_, err := writer.table.In(tx).Store(background, "5", s["a/3"].value())
			if err == nil {
				w.must("duplicate", errors.New("it was accepted"))
			}
			return cmp.Or(err, errAborted)
		}), persist.ErrConflict)
	})
	writer.gc()
	for range 2 {
		writer.find(m)
		reader.find(m)
		w.machine.Mend()
	}
	reader.close()
	finish(writer.client, m)
}
