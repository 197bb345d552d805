package reliability

import (
	"errors"
	"fmt"
	"maps"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/persist"
)

func init() { scripts["changes"] = followedChanges }

// mirror is the versions of the class "a", as a reader of changes knows them.
type mirror struct {
	cursor   persist.Cursor
	versions map[string]persist.Version
}

func (m mirror) caughtUp(db *persist.DB) (mirror, error) {
	next := mirror{m.cursor, map[string]persist.Version{}}
	maps.Copy(next.versions, m.versions)
	for set, err := range db.Changes(background, m.cursor, persist.ChangeQuery{Class: "a"}) {
		if err != nil {
			return m, err
		}
		if len(set.Changes) > 0 && set.Cursor == next.cursor {
			return m, fmt.Errorf("%w: %v", errNotLogged, set.Changes)
		}
		for _, change := range set.Changes {
			next.versions[change.Key] = change.Version
		}
		next.cursor = set.Cursor
	}
	maps.DeleteFunc(next.versions, func(_ string, v persist.Version) bool { return v.Deleted() })
	return next, nil
}

// point returns the position and digest in the mirror's cursor. The rest depends on how it was reached.
func (m mirror) point() string { return m.cursor.String()[:96] }

var errNotLogged = errors.New("changes were found that the log lacks")

// leadsTo checks that the changes since the mirror's cursor lead to the store's state. Only a
// fault may make the cursor too old.
func (m mirror) leadsTo(db *persist.DB, faulty bool) error {
	followed, err := m.caughtUp(db)
	if faulty && errors.Is(err, persist.ErrCursorTooOld) {
		return nil
	} else if err != nil {
		return err
	}
	fresh, err := mirror{}.caughtUp(db)
	if err == nil && (followed.point() != fresh.point() || !maps.Equal(followed.versions, fresh.versions)) {
		err = fmt.Errorf("the changes lead to %v, and the store holds %v", followed, fresh)
	}
	return err
}

// followedChanges saves cursors between writes, checkpoints, a purge and a recovery. Each must stay good.
func followedChanges(w *workload) {
	m := w.lane("a")
	c := w.start(persist.Options{})
	var saved mirror
	faulty := w.machine.Faulty()
	save := func() {
		c.step("changes", func(db *persist.DB) error {
			now, err := saved.caughtUp(db)
			if err != nil {
				return err
			}
			saved = now
			check := func(db *persist.DB) error { return now.leadsTo(db, faulty) }
			w.promise(promise{ofStore: check, ofDisk: func(p *simfs.Process) error {
				db, err := persist.Open(p.Path(crashtest.StoreDir), &persist.Options{ReadOnly: true})
				if err != nil {
					return err
				}
				return errors.Join(check(db), db.Close())
			}})
			return nil
		})
	}
	c.write(m, put("a/k", "first", small))
	save()
	c.checkpoint()
	c.write(m, put("a/b", "one", small), del("a/k"))
	c.checkpoint()
	c.step("purge", func(db *persist.DB) error {
		if _, err := db.Store(background, "p", "k", "v"); err != nil {
			return err
		}
		return db.Purge(background, "p", "k")
	})
	c.write(m, move("a/b", "a/c"))
	save()
	c.kill()
	c = w.start(persist.Options{})
	finish(c, m)
}
