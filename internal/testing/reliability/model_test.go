package reliability

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/fsjournal/fsjournal/persist"
)

// world is one account of what a store holds.
type world struct {
	state state
	// limbo is the writes that are under way or failed with an unknown outcome.
	// Each may still take effect, in order, until a later write has.
	limbo []write
}

// futures returns w, and what it becomes as its writes in limbo take effect.
func (w world) futures() []world {
	all := []world{w}
	for i, next := range w.limbo {
		if s, r := next.apply(w.state); r == done {
			all = append(all, world{s, w.limbo[i+1:]}.futures()...)
		}
	}
	return all
}

// model follows one writer at a time on some classes, and knows every state
// that the store's answers so far allow.
type model struct {
	classes []string

	mu     sync.Mutex
	worlds []world // replaced, never changed
}

func newModel(classes ...string) *model {
	return &model{classes: classes, worlds: []world{{state: state{}}}}
}

func (m *model) clone() *model {
	m.mu.Lock()
	defer m.mu.Unlock()
	return &model{classes: m.classes, worlds: m.worlds}
}

// narrow keeps the futures that step accepts. It is an error if none is left.
func (m *model) narrow(what string, from []world, step func(world) (world, bool)) error {
	var kept []world
	var allowed []state
	for _, w := range from {
		for _, future := range w.futures() {
			allowed = append(allowed, future.state)
			next, ok := step(future)
			if ok && !slices.ContainsFunc(kept, next.same) {
				kept = append(kept, next)
			}
		}
	}
	if len(kept) == 0 {
		return fmt.Errorf("%s, but the store must hold one of %v", what, allowed)
	}
	m.set(kept)
	return nil
}

func (w world) same(other world) bool {
	return maps.Equal(w.state, other.state) && slices.EqualFunc(w.limbo, other.limbo, slices.Equal)
}

func (m *model) set(worlds []world) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.worlds = worlds
}

// write has perform make a write. It returns the write's failure, if it had
// one, apart from what is wrong with its answer.
func (m *model) write(w write, perform func() error) (failure, wrong error) {
	before := m.clone().worlds
	during := slices.Clone(before)
	for i := range during {
		during[i].limbo = append(slices.Clip(during[i].limbo), w)
	}
	m.set(during)

	got, failure := resultOf(perform())
	if failure != nil {
		// A purge deletes first, and may fail at any later step.
		if !errors.Is(failure, persist.ErrUnknownOutcome) && w[0].Verb != purge {
			m.set(before)
		}
		return failure, nil
	}
	return nil, m.narrow(fmt.Sprint(w, " gave ", got), before, func(from world) (world, bool) {
		s, want := w.apply(from.state)
		if v := w[0].Verb; (v == moveTree || v == removeTree) && maps.Equal(s, from.state) {
			return from, got == want // on an empty folder it is only a read
		}
		return world{state: s}, got == want
	})
}

// saw checks what a reader was shown, which must then stay true. Settled means
// that recovery has run, and left nothing in limbo.
func (m *model) saw(s state, settled bool) error {
	return m.narrow(fmt.Sprint("read ", s), m.clone().worlds, func(w world) (world, bool) {
		if settled {
			w.limbo = nil
		}
		return w, maps.Equal(w.state, s)
	})
}
