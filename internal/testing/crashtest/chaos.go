package crashtest

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"
)

// Chaos keeps child processes at work while it kills and pauses them at random.
type Chaos struct {
	// Roles has an entry for each process that runs at a time. Each calls
	// [Ready] once it is at work.
	Roles []string
	// Args go to every child, followed by a number that no other child has.
	Args  []string
	Kills int
	Seed  uint64
	// KillLast ends the run by killing every child, as a power cut would.
	KillLast bool
}

// Run returns once it has made its kills and the last children have stopped. It
// returns the failures of all children.
func (c Chaos) Run() (err error) {
	troupe := troupe{Chaos: c, rng: rand.New(rand.NewPCG(c.Seed, 0)), children: make([]*Child, len(c.Roles))}
	err = troupe.fill(true)
	for troupe.kills < c.Kills && err == nil {
		err = troupe.disturb()
	}
	end := (*Child).Stop
	troupe.idle()
	if c.KillLast {
		end = (*Child).Kill
	}
	for _, child := range troupe.children {
		if child != nil {
			err = errors.Join(err, end(child))
		}
	}
	return err
}

type troupe struct {
	Chaos
	rng           *rand.Rand
	children      []*Child
	spawns, kills int
}

// fill starts a new child in the place of each dead one.
func (t *troupe) fill(await bool) error {
	var started []*Child
	for i, child := range t.children {
		if child != nil {
			continue
		}
		t.spawns++
		child, err := Spawn(t.Roles[i], append(slices.Clip(t.Args), strconv.Itoa(t.spawns))...)
		if err != nil {
			return err
		}
		t.children[i], started = child, append(started, child)
	}
	for i := 0; await && i < len(started); i++ {
		if err := started[i].AwaitReady(); err != nil {
			return err
		}
	}
	return nil
}

func (t *troupe) disturb() error {
	t.idle()
	victim := t.rng.IntN(len(t.children))
	var err error
	switch dice := t.rng.IntN(10); {
	case dice == 0: // with nobody left, the next opener recovers
		for i := range t.children {
			err = errors.Join(err, t.kill(i))
		}
	case dice <= 4 && t.children[victim].Pause() == nil:
		t.idle()
		if dice > 1 {
			return t.children[victim].Resume()
		}
		fallthrough
	default:
		err = t.kill(victim)
	}
	if err != nil {
		return err
	}
	// One that is not waited for may be hit while it opens the store.
	return t.fill(t.rng.IntN(4) > 0)
}

func (t *troupe) idle() { time.Sleep(time.Duration(t.rng.Int64N(int64(30 * time.Millisecond)))) }

func (t *troupe) kill(i int) error {
	child := t.children[i]
	t.children[i] = nil
	t.kills++
	return child.Kill()
}
