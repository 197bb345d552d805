package mishaps

import (
	"errors"
	"io"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/persist"
)

// read is a version that a program has read, and may make a condition of.
type read struct {
	class   *class
	version persist.Version
	of      *version
	value   string
}

func (w *world) anyKey() (*class, string) { return pick(w, w.classes...), pick(w, keyNames...) }

// usedKey is anyKey that prefers a key that has been written.
func (w *world) usedKey() (c *class, key string) {
	for range 6 {
		c, key = w.anyKey()
		if c.newest(key) != nil {
			break
		}
	}
	return c, key
}

// current returns a key's value, or nil. Where the clock leaves open whether it has expired, p decides.
func (w *world) current(p *process, c *class, key string) *version {
	w.age(w.now())
	v := c.newest(key)
	if v != nil && !c.hasExpired(v, w.now()) && c.hasExpired(v, w.now().Add(3*slack)) {
		w.sleep(3 * slack) // or it could expire in the middle of the next call
	}
	if v == nil || v.deleted || c.hasExpired(v, w.now()) {
		return nil
	}
	if v.mayHaveExpired {
		_, err := p.Get(w.ctx, c.name, key)
		if errors.Is(err, persist.ErrNotFound) {
			return nil
		}
		w.readOK(err)
	}
	return v
}

// verifyObject compares the answer of a read with a version, which is nil for an absent key.
func (w *world) verifyObject(o persist.Object, err error, want *version) bool {
	if errors.Is(err, persist.ErrNotFound) || err == nil && !o.Exists() {
		w.require(want == nil, "got no value (%v), want %v", err, want)
		return false
	}
	if !w.readOK(err) {
		return false
	}
	got := &version{time: o.Time, value: string(o.Data)}
	w.require(want != nil && got.value == want.value && got.time.Equal(want.time), "%s/%s: got %v, want %v", o.Class, o.Key, got, want)
	return true
}

func (w *world) get() {
	c, key := w.usedKey()
	w.verifyKey(w.anyProcess(), c, key)
}

func (w *world) verifyKey(p *process, c *class, key string) {
	call := pick(w, "Get", "Get", "Open", "FetchLatest")
	if p.ReadOnly() && call == "FetchLatest" || w.full {
		call = "Get"
	}
	w.logf("%v: %s %s/%s", p, call, c.name, key)
	want := w.current(p, c, key)
	o, err := w.readBy(call, p, c.name, key)
	if w.verifyObject(o, err, want) {
		w.reads = append(w.reads, read{c, o.Version, want, want.value})
	}
}

func (w *world) readBy(call string, p *process, class, key string) (persist.Object, error) {
	switch call {
	case "Open":
		s, err := p.Open(w.ctx, class, key)
		if err != nil {
			return persist.Object{}, err
		}
		data, err := io.ReadAll(s)
		return persist.Object{Version: s.Version, Data: data}, errors.Join(err, s.Close())
	case "FetchLatest":
		objects, err := p.FetchLatest(w.ctx, class, key)
		if err != nil {
			return persist.Object{}, err
		}
		return objects[0], nil
	}
	return p.Get(w.ctx, class, key)
}

func (w *world) list() { w.verifyClass(w.anyProcess(), pick(w, w.classes...)) }

func (w *world) verifyClass(p *process, c *class) {
	w.logf("%v: Search, FetchPrefix and Retention of %s", p, c.name)
	versions := w.currentVersions(p, c)
	var want []string
	for _, key := range keyNames {
		if versions[key] != nil {
			want = append(want, key)
		}
	}
	got, err := keysOf(p.Search(w.ctx, persist.Query{Class: c.name}))
	w.must(err)
	w.equal("keys", got, want)

	if objects, err := p.FetchPrefix(w.ctx, c.name, ""); w.readOK(err) {
		w.equal("number of values", len(objects), len(want))
		for i, o := range objects {
			w.verifyObject(o, nil, c.newest(want[i]))
		}
	}
	retention, err := p.Retention(c.name)
	w.must(err)
	w.equal("retention", retention, c.retention)
}

// history requires that History has all that retention keeps and nothing that was never
// written, and that GetAt never answers with another version.
func (w *world) history() {
	p := w.anyProcess()
	c, key := w.usedKey()
	w.logf("%v: History of %s/%s", p, c.name, key)
	w.age(w.now())
	listed, err := collect(p.History(w.ctx, c.name, key))
	w.must(err)
	w.require(slices.IsSortedFunc(listed, func(a, b persist.Version) int { return b.Time.Compare(a.Time) }), "out of order: %v", listed)
	for _, got := range listed {
		v := c.versionAt(key, got.Time)
		w.require(v != nil && v.deleted == got.Deleted() || got.Deleted() && c.expiring[key], "%v.%s was never written", got, got.Ext)
	}
	for _, v := range c.keys[key] {
		kept := slices.ContainsFunc(listed, func(got persist.Version) bool { return got.Time.Equal(v.time) })
		w.require(kept || v.mayBeCollected || c.newest(key).mayHaveExpired, "%v is missing from %v", v, listed)
		w.verifyPast(p, c, key, v)
	}
}

func (w *world) verifyPast(p *process, c *class, key string, v *version) {
	if v.time.IsZero() || v.wasAhead && v.mayBeCollected {
		return
	}
	o, err := p.GetAt(w.ctx, c.name, key, v.time)
	if errors.Is(err, persist.ErrCollected) {
		w.require(c.gaps || !c.retention.All, "GetAt of %v in a class that has kept everything: %v", v, err)
		return
	}
	if v.deleted || (v.mayHaveExpired || v.mayBePurged) && errors.Is(err, persist.ErrNotFound) {
		v = nil
	}
	w.verifyObject(o, err, v)
}

func (c *class) versionAt(key string, t time.Time) *version {
	for _, v := range c.keys[key] {
		if v.time.Equal(t) {
			return v
		}
	}
	return nil
}
