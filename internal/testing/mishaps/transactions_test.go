package mishaps

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
)

// paused is a call of Transact or View whose function has stopped part of the way, while other steps run.
type paused struct {
	process *process
	resume  func() (struct{}, bool)
	err     error // of the call, once it has returned
}

// pauseIn runs call until that pauses, and reports whether it has.
func pauseIn(p *process, call func(ctx context.Context, pause func()) error) (*paused, bool) {
	c := &paused{process: p}
	c.resume, _ = iter.Pull(func(yield func(struct{}) bool) {
		c.err = call(context.Background(), func() { yield(struct{}{}) })
	})
	_, ok := c.resume()
	return c, ok
}

func (c *paused) finish() error {
	c.resume()
	return c.err
}

func (w *world) isRunning(p *process) bool { return slices.Contains(w.processes[:], p) }

// transaction reads a key and searches a class or its index, and then writes, maybe many steps later.
type transaction struct {
	*paused
	class, key, searched string
	table                *persist.Table[string]                   // nil if it searches by key
	write                func(context.Context, *persist.Tx) error // nil until it is resumed

	// What the last attempt has seen.
	object persist.Object
	found  []string
	answer indexAnswer
}

func (t *transaction) read(ctx context.Context, tx *persist.Tx) (err error) {
	t.object, err = tx.Get(ctx, t.class, t.key)
	if err != nil && !errors.Is(err, persist.ErrNotFound) {
		return err
	}
	if t.table != nil {
		t.answer, err = t.answer.ask(ctx, t.table.In(tx))
		return err
	}
	t.found, err = keysOf(tx.Search(ctx, persist.Query{Class: t.searched}))
	return err
}

func keysOf(search iter.Seq2[persist.Version, error]) (names []string, err error) {
	found, err := collect(search)
	for _, v := range found {
		names = append(names, v.Key)
	}
	return names, err
}

// transact begins a transaction or finishes the one that is open, or does both.
func (w *world) transact() {
	if w.transaction == nil {
		w.beginTransaction()
		if !w.oneIn(3) {
			return
		}
	}
	w.finishTransaction()
}

func (w *world) beginTransaction() {
	p := w.writer()
	c, key := w.usedKey()
	t := &transaction{class: c.name, key: key, searched: pick(w, w.classes...).name}
	if w.oneIn(2) {
		t.table, t.answer.indexQuery = w.indexOf(p, t.searched), w.anyIndexQuery()
	}
	w.logf("%v: Transact gets %s/%s, searches %s, by index: %t, and pauses", p, t.class, t.key, t.searched, t.table != nil)
	var open bool
	t.paused, open = pauseIn(p, func(ctx context.Context, pause func()) error {
		return p.Transact(ctx, func(tx *persist.Tx) error {
			if err := t.read(ctx, tx); err != nil {
				return err
			}
			if t.write == nil {
				pause()
			}
			return t.write(ctx, tx)
		})
	})
	if open {
		w.transaction = t
	} else {
		w.require(!w.readOK(t.err), "the function did not run")
	}
}

// finishTransaction requires that what the committed attempt has read still holds, whatever has happened since it began.
func (w *world) finishTransaction() {
	t := w.transaction
	if t == nil {
		return
	}
	p := t.process
	w.logf("%v: the transaction goes on", p)
	effects := w.planWrites(t)
	if !w.isRunning(p) {
		w.transaction = nil
		err := t.finish()
		w.require(errors.Is(err, persist.ErrClosed), "a transaction of a closed store gave %v", err)
		return
	}
	var read, searched map[string]*version
	w.atOneMoment(func() {
		read, searched = w.currentVersions(p, w.classNamed(t.class)), w.currentVersions(p, w.classNamed(t.searched))
	})
	w.commit(p, effects, nil, func() error {
		w.transaction = nil
		return t.finish()
	})
	if t.err != nil {
		return
	}
	w.verifyObject(t.object, nil, read[t.key])
	if t.table != nil {
		w.verifyAnswer(t.answer, searched)
		return
	}
	for key, v := range searched {
		w.require(slices.Contains(t.found, key) == (v != nil), "the transaction has found %v, and %s holds %v", t.found, key, v)
	}
}

// planWrites has a transaction store one key, and delete another if that has a value.
func (w *world) planWrites(t *transaction) []effect {
	order := w.rng.Perm(len(keyNames))
	stored, deleted := w.newEffect(pick(w, w.classes...), keyNames[order[0]]), effect{class: pick(w, w.classes...), key: keyNames[order[1]]}
	t.write = func(ctx context.Context, tx *persist.Tx) error {
		if _, err := tx.Store(ctx, stored.class.name, stored.key, stored.value, stored.options()...); err != nil {
			return err
		}
		return vfs.Ignore(errorOf(tx.Delete(ctx, deleted.class.name, deleted.key)), persist.ErrNotFound)
	}
	if w.isRunning(t.process) && w.current(t.process, deleted.class, deleted.key) != nil {
		return []effect{stored, deleted}
	}
	return []effect{stored}
}

// atOneMoment repeats look until no time has passed in it.
func (w *world) atOneMoment(look func()) {
	for {
		began := w.now()
		look()
		if w.now().Equal(began) {
			return
		}
	}
}

// abandonTransaction ends the function of the open transaction, which must then have no effect.
func (w *world) abandonTransaction() {
	if t := w.transaction; t != nil {
		w.transaction = nil
		t.write = func(context.Context, *persist.Tx) error { return context.Canceled }
		_ = t.finish() // Its process may have been killed.
	}
}
