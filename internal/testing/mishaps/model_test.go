package mishaps

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/keys"
	"github.com/fsjournal/fsjournal/persist"
)

var keyNames = []string{"a", "b", "d/a", "d/b", "e/a"}

// model is what the store must hold. It knows the rules of the manual, and no file but by name.
type model struct {
	classes []*class
	commits []*commit
	users   map[string]string // the table: each key's indexed name
	jobs    []string          // the queue, oldest first
	outbox  map[string]bool   // the unique keys of another queue's jobs
	entries []entry           // the journal
	copied  bool              // the journal's files may have no checksums
}

type class struct {
	name      string
	retention persist.Retention
	keys      map[string][]*version // oldest first
	// gaps is set once any history may be missing. GetAt may then answer ErrCollected.
	gaps bool
	// handled has the keys whose files a person, a purge or a repair has changed.
	handled map[string]bool
	// expiring has the keys that may ever have expired, which GC may have marked with a tombstone.
	expiring map[string]bool
}

// version is one write to a key.
type version struct {
	time    time.Time // zero for a tombstone that GC removed before the test saw it
	value   string
	deleted bool
	byHand  bool // its file has no checksum that the store must believe

	written interval // for retention and the class's expiry
	ttl     time.Duration
	ttlFrom interval

	mayBeCollected bool
	mayBePurged    bool // with the key that it was renamed to
	mayHaveExpired bool
	wasAhead       bool // of the clock, so that its time does not say when it was current
	wasPassed      bool // the clock has gone back by over a minute, to before its time
	lapsed         bool // it expired under an earlier retention
}

// interval bounds the moment from which the store counts an age. It is wide if the clock
// was wrong. A write under an unset clock has neither bound until the clock is set.
type interval struct {
	earliest, latest time.Time
	// behind means that the clock had shown a later time before. If it leaps ahead
	// again, the store may take it to have been wrong, and count from then.
	behind bool
}

func (i interval) including(t time.Time) interval {
	if i.earliest.IsZero() || t.Before(i.earliest) {
		i.earliest = t
	}
	if !i.latest.IsZero() && t.After(i.latest) {
		i.latest = t
	}
	return i
}

// slack covers the time that passes within one call.
const slack = 5 * time.Millisecond

func (i interval) mayBeOlder(age time.Duration, now time.Time) bool {
	return age > 0 && !i.earliest.IsZero() && now.Add(slack).After(i.earliest.Add(age))
}

func (i interval) isOlder(age time.Duration, now time.Time) bool {
	return age > 0 && !i.latest.IsZero() && now.Add(-slack).After(i.latest.Add(age))
}

func (v *version) String() string {
	switch {
	case v == nil:
		return "nothing"
	case v.deleted:
		return "a tombstone of " + keys.FormatTime(v.time)
	}
	return fmt.Sprint(brief(v.value), " of ", keys.FormatTime(v.time))
}

func newModel() model {
	m := model{users: map[string]string{}}
	for _, name := range []string{"pages", "notes"} {
		m.classes = append(m.classes, &class{name: name, keys: map[string][]*version{}, handled: map[string]bool{}, expiring: map[string]bool{}})
	}
	return m
}

func (m *model) clone() model {
	next := model{commits: slices.Clone(m.commits), users: maps.Clone(m.users), jobs: slices.Clone(m.jobs), outbox: maps.Clone(m.outbox), entries: slices.Clone(m.entries), copied: m.copied}
	for _, c := range m.classes {
		copied := *c
		copied.keys, copied.handled, copied.expiring = map[string][]*version{}, maps.Clone(c.handled), maps.Clone(c.expiring)
		for key, versions := range c.keys {
			for _, v := range versions {
				copied.keys[key] = append(copied.keys[key], new(*v))
			}
		}
		next.classes = append(next.classes, &copied)
	}
	return next
}

func (m *model) versions() iter.Seq2[*class, *version] {
	return func(yield func(*class, *version) bool) {
		for _, c := range m.classes {
			for _, versions := range c.keys {
				for _, v := range versions {
					if !yield(c, v) {
						return
					}
				}
			}
		}
	}
}

func (m *model) classNamed(name string) *class {
	for _, c := range m.classes {
		if c.name == name {
			return c
		}
	}
	return nil
}

func (c *class) handleAll() {
	for _, key := range keyNames {
		c.handled[key] = true
	}
}

func (c *class) newest(key string) *version {
	if versions := c.keys[key]; len(versions) > 0 {
		return versions[len(versions)-1]
	}
	return nil
}

func (c *class) hasExpired(v *version, now time.Time) bool {
	return v.lapsed || v.written.isOlder(c.retention.Expire, now) || v.ttlFrom.isOlder(v.ttl, now)
}

// age marks what expiry and GC may do at this reading of the clock. The marks stay if it goes back.
func (m *model) age(now time.Time) {
	for c, v := range m.versions() {
		for _, i := range []*interval{&v.written, &v.ttlFrom} {
			if i.latest.IsZero() && isSet(now) {
				*i = i.including(now)
			}
		}
		v.wasAhead = v.wasAhead || v.time.After(now.Add(time.Minute))
		if !v.deleted && (v.written.mayBeOlder(c.retention.Expire, now) || v.ttlFrom.mayBeOlder(v.ttl, now)) {
			v.mayHaveExpired = true
		}
	}
	for _, c := range m.classes {
		for key := range c.keys {
			c.markGarbage(key, now)
		}
	}
}

func (c *class) markGarbage(key string, now time.Time) {
	versions, r, newest := c.keys[key], c.retention, c.newest(key)
	if newest == nil {
		return
	}
	// An expiry may add a tombstone, which counts as a version.
	newer, olderAreGarbage := len(versions)-1, true
	for _, v := range versions {
		if v.mayHaveExpired {
			newer++
			c.expiring[key] = true
		}
	}
	for i, v := range versions {
		end := versions[min(i+1, len(versions)-1)].written
		old := r.For == 0 || end.mayBeOlder(r.For, now) || v.mayHaveExpired
		switch {
		case newest.mayHaveExpired && (!r.All || r.Expire > 0), newest.written.mayBeOlder(r.Expire, now):
			v.mayBeCollected = true
		case v == newest:
			v.mayBeCollected = v.mayBeCollected || v.deleted && olderAreGarbage && !r.All
		case !r.All && old && newer-i >= r.Versions:
			v.mayBeCollected = true
		}
		olderAreGarbage = olderAreGarbage && v.mayBeCollected
		c.gaps = c.gaps || v.mayBeCollected
	}
}

// clockWasSeen bounds the writes that were made under an unset clock, after a write under a set one.
func (m *model) clockWasSeen(now time.Time) {
	for _, v := range m.versions() {
		for _, i := range []*interval{&v.written, &v.ttlFrom} {
			if i.latest.IsZero() {
				i.latest = slices.MaxFunc([]time.Time{now, v.time}, time.Time.Compare)
			}
		}
	}
}

// clockLeapt lifts the upper bound of the writes that were made while the clock was behind,
// and of those that the store cannot tell from them, because the clock has passed their times again.
func (m *model) clockLeapt(from time.Time) {
	for _, v := range m.versions() {
		for _, i := range []*interval{&v.written, &v.ttlFrom} {
			if i.behind || v.wasAhead && from.After(v.time) || v.wasPassed && (from.After(v.time) || !isSet(from)) {
				i.latest, v.lapsed = time.Time{}, false
			}
		}
	}
}

// clockWentBack allows the keys that have expired, and that GC has not yet removed, to be live again.
func (m *model) clockWentBack(from, to time.Time) {
	for _, v := range m.versions() {
		v.wasPassed = v.wasPassed || from.Sub(to) > time.Minute && isSet(to) && v.time.After(to)
		v.lapsed = false
	}
}
