package reliability

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/persist"
)

// specification is the store as one process would see it, from a given state.
func specification(initial state) porcupine.Model {
	return porcupine.Model{
		Init:  func() any { return initial },
		Equal: func(a, b any) bool { return maps.Equal(a.(state), b.(state)) },
		Step: func(before, input, output any) (bool, any) {
			w, got := input.(request).Write, output.(*response)
			if p := input.(request).Program; p != nil {
				after, want := p.apply(before.(state))
				return got == nil || slices.Equal(got.Attempts[len(got.Attempts)-1], want), after
			}
			if w == nil {
				return maps.Equal(got.Read, before.(state)), before
			}
			// One that never returned and had no effect is placed after all the others.
			after, want := w.apply(before.(state))
			return got == nil || got.Result == want, after
		},
	}
}

// campaign is rounds of real processes on one store. Porcupine checks each round
// from the state in which the last one ended, as every kill doubles its work.
type campaign struct {
	t              *testing.T
	roles, classes []string
	history        string
	state          state
	rounds         uint64
	operations     int
}

func newCampaign(t *testing.T) *campaign {
	return &campaign{
		t: t, roles: []string{"writer", "writer", "reader", "collector"}, classes: []string{"a"},
		history: filepath.Join(t.TempDir(), "history"), state: state{},
	}
}

func (c *campaign) chaos(dir string, kills int) crashtest.Chaos {
	c.rounds++
	return crashtest.Chaos{
		Roles: c.roles, Args: []string{dir, c.history},
		Kills: kills, Seed: crashtest.Seed()<<32 + c.rounds,
	}
}

// endRound opens the store, and checks what it holds together with the round's history.
func (c *campaign) endRound(dir string) {
	history, err := crashtest.OpenHistory[request, response](c.history, 0)
	require.NoError(c.t, err)
	initial := c.state
	for _, opts := range []*persist.Options{{ReadOnly: true}, {Logger: quiet}} {
		db, err := persist.Open(dir, opts)
		require.NoError(c.t, err)
		err = history.Do(request{}, func() (r response, err error) {
			c.state, err = readState(db, c.classes...)
			return response{Read: c.state}, err
		})
		require.NoError(c.t, errors.Join(err, db.Close()))
	}
	require.NoError(c.t, history.Close())

	files, err := readTree(dir, metaFolder)
	require.NoError(c.t, err)
	bare, err := files.state(c.classes)
	require.NoError(c.t, err)
	require.Equal(c.t, c.state, bare, "the bare files")

	ops, err := crashtest.ReadHistory[request, response](c.history)
	require.NoError(c.t, err)
	c.operations += len(ops)
	if err := linearizable(initial, ops); err != nil {
		text, _ := os.ReadFile(c.history)
		c.t.Fatalf("round %d: %v\nfrom %v:%s", c.rounds, err, initial, text)
	}
	require.NoError(c.t, os.Remove(c.history))
}

func linearizable(initial state, ops []porcupine.Operation) error {
	ops = slices.DeleteFunc(ops, func(op porcupine.Operation) bool {
		r := op.Input.(request)
		writes := r.Write != nil || r.Program != nil && !r.Program.View && !r.Program.Abort
		return !writes && op.Output.(*response) == nil
	})
	ops = append(ops, abandonedAttempts(ops)...)
	switch verdict := porcupine.CheckOperationsTimeout(specification(initial), ops, crashtest.Patience); verdict {
	case porcupine.Ok:
		return nil
	case porcupine.Illegal:
		return firstUnexplained(initial, ops)
	default:
		return fmt.Errorf("the verdict on the history is %s", verdict)
	}
}

// firstUnexplained names the first operation to return that the longest legal order leaves out.
func firstUnexplained(initial state, ops []porcupine.Operation) error {
	model := specification(initial)
	_, info := porcupine.CheckOperationsVerbose(model, ops, crashtest.Patience)
	var longest []int
	for _, order := range info.PartialLinearizations()[0] {
		if len(order) > len(longest) {
			longest = order
		}
	}
	reached, first := model.Init(), porcupine.Operation{Return: math.MaxInt64}
	for _, i := range longest {
		_, reached = model.Step(reached, ops[i].Input, ops[i].Output)
	}
	for i, op := range ops {
		if op.Return <= first.Return && !slices.Contains(longest, i) {
			first = op
		}
	}
	text, err := json.Marshal(first)
	return errors.Join(fmt.Errorf("no order of the operations explains %s; the longest reaches %v", text, reached), err)
}

func TestKilledAndPausedProcesses(t *testing.T) {
	const killsPerRound = 5
	c, dir, rounds := newCampaign(t), t.TempDir(), crashtest.Scale(8, 200)
	require.NoError(t, openAt(t, dir, persist.Options{}).Close())
	for range rounds {
		require.NoError(t, c.chaos(dir, killsPerRound).Run())
		c.endRound(dir)
	}
	require.Greater(t, c.operations, 2*rounds, "the children did nothing")
	t.Logf("at least %d kills, %d operations", rounds*killsPerRound, c.operations)
}

func TestPorcupineRefusesLostAndSplitWrites(t *testing.T) {
	batch := write{put("a/x", "x", small), put("a/y", "y", small)}
	whole, _ := batch.apply(state{})
	check := func(answer *response, read state) error {
		end := map[bool]int64{true: 9, false: 1}[answer == nil]
		return linearizable(state{}, []porcupine.Operation{
			{Input: request{Write: batch}, Output: answer, Call: 0, Return: end},
			{Input: request{}, Output: &response{Read: read}, Call: 2, Return: 3},
		})
	}
	require.NoError(t, check(&response{Result: done}, whole))
	require.Error(t, check(&response{Result: done}, state{}))
	require.NoError(t, check(nil, whole))
	require.NoError(t, check(nil, state{}))
	require.Error(t, check(nil, state{"a/x": whole["a/x"]}))
}
