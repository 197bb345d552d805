package mishaps

import (
	"errors"
	"io/fs"
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
)

// revertTree stores a key, replaces it, and takes its folder back. That folder has no other key.
func (w *world) revertTree() {
	p, c := w.writer(), pick(w, w.classes...)
	then := w.current(p, c, "e/a")
	if then == nil || then.ttl > 0 || c.gaps || !c.retention.All || c.retention.Expire > 0 || c.handled["e/a"] || !isSet(then.time) || then.wasAhead || then.wasPassed {
		return
	}
	w.logf("%v: Delete %s/e/a", p, c.name)
	w.commit(p, []effect{{class: c, key: "e/a"}}, nil, func() error { return errorOf(p.Delete(w.ctx, c.name, "e/a")) })
	p = w.writer()
	if _, err := p.GetAt(w.ctx, c.name, "e/a", then.time); w.current(p, c, "e/a") != nil || !w.readOK(err) {
		return
	}
	w.logf("%v: RevertTree %s/e to %v", p, c.name, then)
	w.commit(p, []effect{{class: c, key: "e/a", value: then.value}}, nil, func() error {
		return errorOf(p.RevertTree(w.ctx, c.name, "e", then.time, nil))
	})
}

// adopt drops a file into a class. Afterwards it must be a key, or else still be there.
func (w *world) adopt() {
	w.byHand()
	p := w.writer()
	c, key := w.anyKey()
	if w.current(p, c, key) != nil || len(w.filesOf(c, key)) == 0 {
		return
	}
	e, name := effect{class: c, key: key, value: w.newValue()}, storeDir+"/"+c.name+"/"+key
	w.logf("%v: Adopt %s", p, name)
	w.writeFile(name, e.value, time.Now().Add(-time.Hour))
	w.commit(p, []effect{e}, nil, func() error {
		done, err := p.Adopt(w.ctx, c.name, nil)
		for _, file := range done {
			if file.Key == key && !errors.Is(file.Err, persist.ErrConflict) {
				err = errors.Join(err, file.Err)
			}
		}
		return err
	})
	if v := c.newest(key); v == nil || v.value != e.value {
		w.equal("the file", w.readFile(name), e.value)
	}
	w.must(vfs.Ignore(w.shell.Remove(w.shell.Path(name)), fs.ErrNotExist))
	w.syncFolders(name)
}
