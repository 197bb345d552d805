package mishaps

import (
	"errors"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/persist"
)

// commit is one write or batch, in the model's commit order.
type commit struct{ changes []change }

type change struct {
	class, key string
	deleted    bool
	time       time.Time // zero if the test has not seen it
}

func (c change) matches(got persist.Change) bool {
	return c.class == got.Class && c.key == got.Key && c.deleted == got.Deleted() && (c.time.IsZero() || c.time.Equal(got.Time))
}

func (c *commit) matches(set persist.ChangeSet) bool {
	return len(set.Changes) == len(c.changes) && !slices.ContainsFunc(c.changes, func(want change) bool {
		return !slices.ContainsFunc(set.Changes, want.matches)
	})
}

// consumer is a program that keeps a copy of one class up to date through Changes and a saved cursor.
type consumer struct {
	replica
	cursor         string
	seen           []*commit // all that came before the cursor
	breaks, purges int       // the world's counts when it got the cursor
}

// changes requires every commit since the cursor, whole and in order, or an error that says
// why not. A cursor that has seen commits which a restore has undone must be refused.
func (w *world) changes() {
	p, c, r := w.anyProcess(), w.classes[1], &w.consumer
	if r.class != c.name {
		*r = consumer{replica: replica{class: c.name}}
	}
	var cursor persist.Cursor
	w.must(cursor.UnmarshalText([]byte(r.cursor)))
	w.logf("%v: Changes after %.8q", p, r.cursor)
	sets, err := collect(p.Changes(w.ctx, cursor, persist.ChangeQuery{}))
	broken := r.breaks != w.breaks || w.full
	if errors.Is(err, persist.ErrCursorTooOld) || errors.Is(err, persist.ErrCursorDiverged) {
		w.logf("  %v", err)
		w.require(broken, "no mishap explains that")
		*r = consumer{}
		return
	}
	w.must(err)
	w.require(len(sets) > 0 && sets[len(sets)-1].CaughtUp, "Changes did not catch up")
	w.require(len(r.seen) <= len(w.commits) && slices.Equal(r.seen, w.commits[:len(r.seen)]), "a cursor from before a restore was accepted")

	var all []persist.Change
	for i := range sets {
		sets[i].Changes = slices.DeleteFunc(sets[i].Changes, func(got persist.Change) bool { return got.Key != "" && w.classNamed(got.Class) == nil })
		all = append(all, sets[i].Changes...)
	}
	noticed := w.catchUp(p, c, &r.replica, all)
	byHand := slices.ContainsFunc(w.classes, func(c *class) bool { return len(c.handled) > 0 })
	w.require(broken || w.breaks > 0 || r.purges != w.purges || byHand || !noticed, "no mishap explains the notice")
	if r.cursor != "" && !noticed {
		w.verifyOrder(sets, w.commits[len(r.seen):])
	}
	r.cursor, r.seen = sets[len(sets)-1].Cursor.String(), slices.Clone(w.commits)
	r.breaks, r.purges = w.breaks, w.purges
}

// verifyOrder finds each commit among the sets. Any other change must be an expiry, a person's,
// or a repeat of a key's present state after a mishap or a change of expiry.
func (w *world) verifyOrder(sets []persist.ChangeSet, commits []*commit) {
	var want []*commit
	for _, c := range commits {
		changes := slices.DeleteFunc(slices.Clone(c.changes), func(c change) bool { return w.classNamed(c.class) == nil })
		if len(changes) > 0 {
			want = append(want, &commit{changes})
		}
	}
	for _, set := range sets {
		if len(want) > 0 && want[0].matches(set) {
			want = want[1:]
			continue
		}
		for _, got := range set.Changes {
			c := w.classNamed(got.Class)
			newest := c.newest(got.Key)
			repeat := (w.breaks > 0 || w.expiryChanged) && newest != nil && newest.time.Equal(got.Time)
			w.require(repeat || got.Expired || c.handled[got.Key] || c.expiring[got.Key], "nothing explains the change to %s/%s of %v", got.Class, got.Key, got.Version)
		}
	}
	if len(want) > 0 {
		w.require(false, "Changes left out, split or reordered %v", want[0].changes)
	}
}
