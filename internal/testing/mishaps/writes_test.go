package mishaps

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
)

// effect is what a write must do to one key.
type effect struct {
	class   *class
	key     string
	value   string // "" deletes
	ttl     time.Duration
	replace *version // whose deadline it keeps
	how     []persist.WriteOption
}

func (e effect) String() string {
	if e.value == "" {
		return fmt.Sprintf("delete %s/%s", e.class.name, e.key)
	}
	return fmt.Sprintf("%s/%s = %s, TTL %v", e.class.name, e.key, brief(e.value), e.ttl)
}

func (e effect) options() []persist.WriteOption {
	if e.ttl == 0 {
		return e.how
	}
	return append(e.how, persist.TTL(e.ttl))
}

// mayDefer returns the options of a write whose files are sometimes deferred.
func (w *world) mayDefer() []persist.WriteOption {
	if w.oneIn(2) {
		return nil
	}
	w.logf("the next write is deferred")
	w.deferred = true
	return []persist.WriteOption{persist.Deferred()}
}

func (w *world) newEffect(c *class, key string) effect {
	return effect{class: c, key: key, value: w.newValue(), ttl: pick(w, 0, 0, 0, 0, 0, 3333*time.Millisecond, time.Hour), how: w.mayDefer()}
}

// attempt runs a write that must succeed unless a mishap stops it, and reports whether it
// took effect. After a crash or an unknown outcome it asks happened.
func (w *world) attempt(p *process, write func() error, happened func(*process) bool) bool {
	var err error
	crashed := w.mayCrash(p, func() { err = write() })
	ok := w.writeOK(err)
	if crashed || errors.Is(err, persist.ErrUnknownOutcome) {
		w.freeDisk()
		ok = happened(w.writer())
		w.logf("  took effect: %t", ok)
	}
	return ok
}

// commit runs a write, which must fail with refusal if that is set, and must otherwise have all
// of its effects or none.
func (w *world) commit(p *process, effects []effect, refusal error, write func() error) {
	w.logf("  must %v, or be refused with: %v", effects, refusal)
	if refusal != nil || len(effects) == 0 {
		err := write()
		if refusal == nil || !errors.Is(err, refusal) {
			w.require(!w.writeOK(err) || refusal == nil, "the write succeeded")
		}
		return
	}
	began := w.now()
	ok := w.attempt(p, write, func(p *process) bool { return w.shows(p, effects[0]) })
	if !slices.Contains(w.processes[:], p) {
		p = w.writer()
	}
	if ok {
		w.apply(p, effects, began)
	}
	if !ok || w.oneIn(3) {
		for _, e := range effects {
			w.verifyKey(w.anyProcess(), e.class, e.key)
		}
	}
}

func (w *world) shows(p *process, e effect) bool {
	o, err := p.Get(w.ctx, e.class.name, e.key)
	if errors.Is(err, persist.ErrNotFound) {
		return e.value == ""
	}
	return w.readOK(err) && string(o.Data) == e.value
}

// apply adds a commit to the model. It learns the versions' times from the store, and requires
// one time for all, near the clock's, except where a key already has a later one.
func (w *world) apply(p *process, effects []effect, clock time.Time) {
	var shared time.Time
	logged := &commit{}
	w.commits = append(w.commits, logged)
	for _, e := range effects {
		listed, err := collect(p.History(w.ctx, e.class.name, e.key))
		w.must(err)
		v := &version{value: e.value, deleted: e.value == "", ttl: e.ttl, written: w.intervalOf(clock, clock)}
		if len(listed) > 0 {
			v.time, v.written = listed[0].Time, w.intervalOf(clock, listed[0].Time)
		}
		w.require(len(listed) > 0 && listed[0].Deleted() == v.deleted || len(listed) == 0 && v.deleted, "after %v, the history is %v", e, listed)
		if old := e.class.newest(e.key); old != nil && old.wasPassed && !isSet(clock) {
			v.written.earliest, v.wasPassed = v.time, true // It follows a version from the future, and ages by its date.
		}
		v.ttlFrom = v.written
		if old := e.replace; old != nil && old.ttl > 0 {
			v.ttl, v.ttlFrom = old.ttl, old.ttlFrom
			if !isSet(clock) {
				v.ttlFrom.latest = time.Time{}
			} else if v.written.behind { // what is left of the TTL may count from this write
				v.ttlFrom = v.ttlFrom.including(clock).including(v.time)
				v.ttlFrom.behind = true
			}
		}
		follows := slices.ContainsFunc(e.class.keys[e.key], func(old *version) bool {
			return v.time.Sub(old.time).Abs() < time.Microsecond || old.time.After(clock)
		})
		// GC may have marked an expiry with a tombstone while the clock was ahead.
		follows = follows || e.class.expiring[e.key] && clock.Before(w.highest)
		if !follows && !v.time.IsZero() {
			// On a full disk, the store may be unable to follow a clock that was set back.
			w.require(!isSet(clock) || w.full && v.time.After(clock) || v.time.Sub(clock).Abs() <= time.Minute+time.Second, "%v is not dated by the clock", v)
			w.require(shared.IsZero() || shared.Equal(v.time), "one commit has the times %v and %v", shared, v.time)
			shared = v.time
		}
		w.addVersion(e.class, e.key, v)
		logged.changes = append(logged.changes, change{e.class.name, e.key, v.deleted, v.time})
	}
	if isSet(clock) {
		w.clockWasSeen(w.now())
	}
	w.age(w.now())
}

// addVersion makes v a key's newest. Its time may be before another's only if GC has removed that.
func (w *world) addVersion(c *class, key string, v *version) {
	c.keys[key] = append(slices.DeleteFunc(c.keys[key], func(old *version) bool {
		later := !v.time.IsZero() && !old.time.Before(v.time)
		w.require(!later || old.mayBeCollected, "%v is not after %v", v, old)
		return later
	}), v)
}

func errorOf[T any](_ T, err error) error { return err }

func (w *world) store() {
	p, e := w.writer(), w.newEffect(w.anyKey())
	var value any = e.value
	if w.oneIn(5) {
		value = strings.NewReader(e.value)
	}
	w.logf("%v: Store of a %T", p, value)
	w.commit(p, []effect{e}, nil, func() error { return errorOf(p.Store(w.ctx, e.class.name, e.key, value, e.options()...)) })
}

// storeIf makes a write depend on an earlier read, or on the key's absence.
func (w *world) storeIf() {
	p, e := w.writer(), w.newEffect(w.usedKey())
	var r read
	if len(w.reads) > 0 && !w.oneIn(4) {
		r = pick(w, w.reads[max(0, len(w.reads)-3):]...)
		e.class, e.key = r.class, r.version.Key
	}
	var refusal error
	if v := w.current(p, e.class, e.key); v != r.of || v != nil && v.value != r.value {
		refusal = persist.ErrConflict
	}
	w.logf("%v: Store if the version is %q", p, r.version)
	w.commit(p, []effect{e}, refusal, func() error {
		condition, err := persist.IfAbsent(), error(nil)
		if r.of != nil {
			var parsed persist.Version
			parsed, err = persist.ParseVersion(r.version.String())
			condition = persist.IfVersion(parsed)
		}
		return errors.Join(err, errorOf(p.Store(w.ctx, e.class.name, e.key, e.value, append(e.options(), condition)...)))
	})
}

func (w *world) update() {
	p := w.writer()
	c, key := w.usedKey()
	e := effect{class: c, key: key, value: w.newValue(), replace: w.current(p, c, key)}
	w.logf("%v: Update", p)
	var given []persist.Object
	w.commit(p, []effect{e}, nil, func() error {
		return errorOf(p.Update(w.ctx, c.name, key, func(o persist.Object) (any, error) {
			given = append(given, o)
			return e.value, nil
		}, w.mayDefer()...))
	})
	for _, o := range given {
		w.verifyObject(o, nil, e.replace)
	}
}

func (w *world) batch() {
	p := w.writer()
	var b persist.Batch
	var effects []effect
	var refusal error
	if c, key := w.anyKey(); w.oneIn(4) {
		b.Check(c.name, key, persist.IfAbsent())
		if w.current(p, c, key) != nil {
			refusal = persist.ErrConflict
		}
	}
	for _, i := range w.rng.Perm(len(keyNames))[:3] {
		e := w.newEffect(pick(w, w.classes...), keyNames[i])
		if w.oneIn(6) {
			b.Store(e.class.name, e.key, "superseded within its batch")
		} else if w.oneIn(3) {
			b.Delete(e.class.name, e.key, e.how...)
			if w.current(p, e.class, e.key) != nil {
				effects = append(effects, effect{class: e.class, key: e.key})
			}
			continue
		}
		b.Store(e.class.name, e.key, e.value, e.options()...)
		effects = append(effects, e)
	}
	w.logf("%v: Commit", p)
	w.commit(p, effects, refusal, func() error { return errorOf(p.Commit(w.ctx, &b)) })
}

// move returns the effects of renaming a key, or why that must be refused.
func (w *world) move(p *process, c *class, from, to string) ([]effect, error) {
	v := w.current(p, c, from)
	switch {
	case v == nil:
		return nil, persist.ErrNotFound
	case w.current(p, c, to) != nil:
		return nil, persist.ErrConflict
	}
	return []effect{{class: c, key: from}, {class: c, key: to, value: v.value, replace: v}}, nil
}

func (w *world) rename() {
	p := w.writer()
	c, from := w.usedKey()
	to := pick(w, keyNames...)
	if from == to {
		return
	}
	w.logf("%v: Rename %s/%s to %s", p, c.name, from, to)
	effects, refusal := w.move(p, c, from, to)
	w.commit(p, effects, refusal, func() error { return errorOf(p.Rename(w.ctx, c.name, from, to, w.mayDefer()...)) })
}

// delete must work on a full disk too.
func (w *world) delete() {
	p := w.writer()
	c, key := w.usedKey()
	var refusal, err error
	if w.current(p, c, key) == nil {
		refusal = persist.ErrNotFound
	}
	w.logf("%v: Delete", p)
	// A store that was opened on a full disk may not have had room for a reserve yet.
	hasReserve := false
	_ = w.shell.List(w.shell.Path(storeDir+"/.fsjournal/reserve"), func(string, vfs.Kind) { hasReserve = true })
	w.commit(p, []effect{{class: c, key: key}}, refusal, func() error {
		_, err = p.Delete(w.ctx, c.name, key, w.mayDefer()...)
		return err
	})
	if refusal == nil && hasReserve {
		w.must(err)
	}
}

func (w *world) storeTree() {
	p, c := w.writer(), pick(w, w.classes...)
	tree := map[string]any{}
	var effects []effect
	for _, leaf := range []string{"a", "b"} {
		e := effect{class: c, key: "d/" + leaf}
		if !w.oneIn(3) {
			e.value = w.newValue()
			tree[leaf] = e.value
		}
		if e.value != "" || w.current(p, c, e.key) != nil {
			effects = append(effects, e)
		}
	}
	w.logf("%v: StoreTree %s/d", p, c.name)
	w.commit(p, effects, nil, func() error { return p.StoreTree(w.ctx, c.name, "d", tree) })
}

func (w *world) renameTree() {
	p, c := w.writer(), pick(w, w.classes...)
	effects, refusal := w.move(p, c, "e/a", "d/a")
	if errors.Is(refusal, persist.ErrNotFound) {
		refusal = nil
	}
	w.logf("%v: RenameTree %s/e to d", p, c.name)
	w.commit(p, effects, refusal, func() error { return errorOf(p.RenameTree(w.ctx, c.name, "e", "d")) })
}

func (w *world) deleteTree() {
	p, c := w.writer(), pick(w, w.classes...)
	var effects []effect
	for _, key := range []string{"d/a", "d/b"} {
		if w.current(p, c, key) != nil {
			effects = append(effects, effect{class: c, key: key})
		}
	}
	w.logf("%v: DeleteTree %s/d", p, c.name)
	w.commit(p, effects, nil, func() error { return errorOf(p.DeleteTree(w.ctx, c.name, "d")) })
}

// churn defers several writes to one key, so that most of their files are never made.
func (w *world) churn() {
	c, key := w.anyKey()
	for range 2 + w.rng.IntN(3) {
		p, e := w.writer(), w.newEffect(c, key)
		e.how, w.deferred = []persist.WriteOption{persist.Deferred()}, true
		write := func() error { return errorOf(p.Store(w.ctx, c.name, key, e.value, e.options()...)) }
		if w.oneIn(3) && w.current(p, c, key) != nil {
			e.value, e.ttl = "", 0
			write = func() error { return errorOf(p.Delete(w.ctx, c.name, key, e.how...)) }
		}
		w.logf("%v: a deferred write", p)
		w.commit(p, []effect{e}, nil, write)
		w.sleep(time.Millisecond)
	}
}
