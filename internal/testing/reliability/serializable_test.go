package reliability

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/persist"
)

func (a *acting) run(p program) error {
	return a.history.Do(request{Program: &p}, func() (r response, err error) {
		r.Attempts, err = p.perform(a.db)
		return r, err
	})
}

// view rests afterwards, since GC removes little while views overlap.
func (a *acting) view() error {
	defer time.Sleep(rand.N(20 * time.Millisecond))
	return a.run(anyView())
}

func (a *acting) transact() error {
	switch rand.IntN(20) {
	case 0:
		return a.run(anyView())
	case 1, 2:
		return a.write(write{anyChange()})
	case 3:
		return a.write(write{anyChange(), anyChange()})
	}
	return a.run(anyTransaction())
}

func (a *acting) onlyCollect() error {
	_, err := a.db.GC(background)
	return err
}

// abandonedAttempts returns each attempt that was followed by another, as a transaction of its own that
// ends where the attempt did and has no effect. So even those must have seen one moment.
func abandonedAttempts(ops []porcupine.Operation) (abandoned []porcupine.Operation) {
	for _, op := range ops {
		p, got := op.Input.(request).Program, op.Output.(*response)
		if p == nil || got == nil {
			continue
		}
		for _, seen := range got.Attempts[:len(got.Attempts)-1] {
			op.Input = request{Program: &program{Steps: p.Steps[:len(seen)], Abort: true}}
			op.Output = &response{Attempts: []answers{seen}}
			abandoned = append(abandoned, op)
		}
	}
	return abandoned
}

// TestTransactionsOfKilledAndPausedProcesses checks for strict serializability, which is
// linearizability with the whole store as the object and each transaction as one operation.
func TestTransactionsOfKilledAndPausedProcesses(t *testing.T) {
	const killsPerRound = 4
	c, dir, rounds := newCampaign(t), t.TempDir(), crashtest.Scale(8, 200)
	c.classes, c.roles = transacted, []string{"transactor", "transactor", "viewer", "busy collector"}
	require.NoError(t, openAt(t, dir, persist.Options{}).Close())
	for range rounds {
		require.NoError(t, c.chaos(dir, killsPerRound).Run())
		c.endRound(dir)
	}
	require.Greater(t, c.operations, 2*rounds, "the children did nothing")
	t.Logf("at least %d kills, %d operations", rounds*killsPerRound, c.operations)
}

func TestPorcupineRefusesWhatIsNotSerializable(t *testing.T) {
	// overlapping checks two programs that ran at the same time. Each saw the state that it is given.
	overlapping := func(first, second program, secondSaw state) error {
		var ops []porcupine.Operation
		for i, p := range []program{first, second} {
			_, seen := p.apply([]state{{}, secondSaw}[i])
			ops = append(ops, porcupine.Operation{Input: request{Program: &p}, Output: &response{Attempts: []answers{seen}}, Return: 1})
		}
		return linearizable(state{}, ops)
	}
	storeX, storeY := step{Change: new(put("a/x", "x", small))}, step{Change: new(put("a/y", "y", small))}
	getX, getY, search := step{Get: "a/x"}, step{Get: "a/y"}, step{Search: &persist.Query{Class: "a", Limit: 1}}
	for name, steps := range map[string][2][]step{
		"lost update": {{getX, storeX}, {getX, storeX}},
		"write skew":  {{getY, storeX}, {getX, storeY}},
		"phantom":     {{search, storeX}, {search, storeY}},
	} {
		first, second := program{Steps: steps[0]}, program{Steps: steps[1]}
		after, _ := first.apply(state{})
		require.NoError(t, overlapping(first, second, after), name)
		require.Error(t, overlapping(first, second, state{}), name)
	}

	both := program{Steps: []step{storeX, storeY}}
	after, _ := both.apply(state{})
	require.Error(t, overlapping(both, program{Steps: []step{getX, getY}, View: true}, state{"a/x": after["a/x"]}), "half a commit")
}
