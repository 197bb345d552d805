package reliability

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/persist"
)

// program is what the function of a transaction does. Each value that it stores depends on all
// that it has seen, so its reads can be checked even if its process dies before it reports them.
type program struct {
	Steps []step
	View  bool `json:",omitempty"`
	Abort bool `json:",omitempty"` // the function fails after its last step
}

// step is a read, a search or a change.
type step struct {
	Get    id             `json:",omitempty"`
	Search *persist.Query `json:",omitempty"`
	StopAt int            `json:",omitempty"` // leave the search's loop after so many keys
	Change *change        `json:",omitempty"`

	pause time.Duration // before the step
}

// answers is what each step of one attempt has returned.
type answers []string

func (s step) changeAfter(seen answers) change {
	c := *s.Change
	if c.Value != "" {
		c.Value = c.updated(label(strings.Join(seen, ";")))
	}
	return c
}

// apply is the specification of a transaction.
func (p program) apply(before state) (after state, seen answers) {
	after = before
	for _, s := range p.Steps {
		switch {
		case s.Search != nil:
			seen = append(seen, fmt.Sprint(s.searchIn(after)))
		case s.Change != nil:
			var r result
			after, r = write{s.changeAfter(seen)}.apply(after)
			seen = append(seen, string(r))
		default:
			seen = append(seen, string(after[s.Get]))
		}
	}
	if p.Abort {
		return before, seen
	}
	return after, seen
}

func (s step) searchIn(all state) []id {
	q := s.Search
	ids, direction := slices.Sorted(maps.Keys(all)), 1
	if q.Reverse {
		slices.Reverse(ids)
		direction = -1
	}
	ids = slices.DeleteFunc(ids, func(i id) bool {
		class, key := i.split()
		return q.Class != "" && class != q.Class || !strings.HasPrefix(key, q.Prefix) ||
			q.After != "" && cmp.Compare(key, q.After) != direction || q.Before != "" && cmp.Compare(q.Before, key) != direction
	})
	return ids[:min(len(ids), cmp.Or(q.Limit, len(ids)), cmp.Or(s.StopAt, len(ids)))]
}

var errAborted = errors.New("the function gave up")

// perform runs the program, and returns the answers of each attempt.
func (p program) perform(db *persist.DB) (attempts []answers, err error) {
	run := db.Transact
	if p.View {
		run = db.View
	}
	err = run(background, func(tx *persist.Tx) error {
		attempts = append(attempts, nil)
		seen := &attempts[len(attempts)-1]
		for _, s := range p.Steps {
			time.Sleep(s.pause)
			answer, err := s.perform(tx, *seen)
			if err != nil {
				return err
			}
			*seen = append(*seen, answer)
		}
		if p.Abort {
			return errAborted
		}
		return nil
	})
	if p.Abort && errors.Is(err, errAborted) {
		err = nil
	}
	return attempts, err
}

func (s step) perform(tx *persist.Tx, seen answers) (string, error) {
	switch {
	case s.Search != nil:
		var found []id
		for v, err := range tx.Search(background, *s.Search) {
			if err != nil {
				return "", err
			}
			found = append(found, idOf(v))
			if len(found) == s.StopAt {
				break
			}
		}
		return fmt.Sprint(found), nil
	case s.Change != nil:
		r, err := resultOf(s.changeAfter(seen).performIn(tx))
		return string(r), err
	}
	class, key := s.Get.split()
	o, err := tx.Get(background, class, key)
	if errors.Is(err, persist.ErrNotFound) {
		return "", nil
	}
	return string(labelIn(o)), err
}

// performIn makes a change to one key part of a transaction.
func (c change) performIn(tx *persist.Tx) (err error) {
	class, key := c.ID.split()
	switch c.Verb {
	case remove:
		_, err = tx.Delete(background, class, key)
	case rename:
		_, to := c.To.split()
		_, err = tx.Rename(background, class, key, to)
	default:
		value, opts := c.arguments()
		_, err = tx.Store(background, class, key, value, opts...)
	}
	return err
}

// transacted are the classes that programs use.
var transacted = []string{"a", "b"}

func oneOf[T any](choices ...T) T { return choices[rand.IntN(len(choices))] }

func anyKey() string {
	_, key := oneOf(contested...).split()
	return key
}

func anyRead() step {
	if rand.IntN(2) == 0 {
		return step{Get: id(oneOf(transacted...) + "/" + anyKey())}
	}
	return step{StopAt: oneOf(0, 0, 0, 1, 2), Search: &persist.Query{
		Class: oneOf("a", "b", "a", "b", ""), Prefix: oneOf("", "", "", "k", "d/", "e"),
		After: oneOf("", "", "", anyKey()), Before: oneOf("", "", "", anyKey()), Reverse: rand.IntN(2) == 0, Limit: oneOf(0, 0, 1, 2),
	}}
}

// anyChange leaves about half of the keys absent, so that the answers of searches keep changing.
func anyChange() change {
	class := oneOf(transacted...) + "/"
	key := id(class + anyKey())
	return oneOf(del(key), del(key), del(key), move(key, id(class+anyKey())),
		change{Verb: create, ID: key, Value: fresh()}, change{Verb: store, ID: key, Value: fresh()}, change{Verb: store, ID: key, Value: fresh()})
}

// anyTransaction reads first and writes last, with either between.
func anyTransaction() program {
	p := program{Steps: []step{anyRead()}, Abort: rand.IntN(12) == 0}
	for range rand.IntN(4) {
		p.Steps = append(p.Steps, oneOf(anyRead(), step{Change: new(anyChange())}))
	}
	p.Steps = append(p.Steps, step{Change: new(anyChange())})
	p.Steps[rand.IntN(len(p.Steps))].pause = rand.N(2 * time.Millisecond)
	return p
}

// anyView lasts long enough for writers and GC to get ahead of it.
func anyView() program {
	p := program{View: true}
	for range 2 + rand.IntN(6) {
		p.Steps = append(p.Steps, anyRead())
	}
	p.Steps[rand.IntN(2)].pause = rand.N(oneOf(time.Millisecond, 40*time.Millisecond))
	return p
}
