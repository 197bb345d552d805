package journalfs_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

type call struct {
	N      int
	Cancel bool
}

type answer struct {
	Position       int64 // 0 if the key is not found
	New, Cancelled bool
}

// inStore plays a role with a journal open, until the parent stops it.
func inStore(ctx context.Context, dir string, work func(*journalfs.Journal) error) error {
	db, err := persist.Open(dir, nil)
	if err != nil {
		return err
	}
	j, err := journalfs.Open(db, atNoon())
	if err != nil {
		return errors.Join(err, db.Close())
	}
	crashtest.Ready()
	for err == nil && ctx.Err() == nil {
		err = work(j)
	}
	return errors.Join(err, j.Close(), db.Close())
}

// recorderRole aims at the keys that its rivals are about to record.
func recorderRole(stopped context.Context, args []string) error {
	client, _ := strconv.Atoi(args[2])
	history, err := crashtest.OpenHistory[call, answer](args[1], client)
	if err != nil {
		return err
	}
	ctx, random := context.Background(), rand.New(rand.NewPCG(crashtest.Seed(), uint64(client)))
	return errors.Join(inStore(stopped, args[0], func(j *journalfs.Journal) error {
		if random.IntN(30) == 0 {
			return j.PackNow(ctx, random.IntN(2) == 0)
		}
		status, err := j.Status(ctx)
		if err != nil {
			return err
		}
		c := call{int(status.LastPosition) + random.IntN(3), false}
		if random.IntN(5) == 0 {
			c = call{max(0, c.N-5), true}
		}
		return history.Do(c, func() (answer, error) { return perform(ctx, j, c) })
	}), history.Close())
}

func perform(ctx context.Context, j *journalfs.Journal, c call) (answer, error) {
	var got journalfs.Appended
	var err error
	if !c.Cancel {
		got, err = j.Record(ctx, activity(c.N))
	} else {
		got, err = j.Cancel(ctx, activity(c.N).Key)
		if errors.Is(err, journalfs.ErrNotFound) {
			err = nil
		}
	}
	return answer{got.Position, got.New, got.Cancelled}, err
}

// journalModel has the last position as its state. The finished journal says
// where each entry went, and so what every call must have answered at each point.
func journalModel(final []journalfs.Entry) porcupine.Model {
	type fact struct {
		key  string
		kind journalfs.Kind
	}
	at := map[fact]int64{}
	for _, e := range final {
		at[fact{e.Key, e.Kind}] = e.Position
	}
	return porcupine.Model{
		Init: func() any { return int64(0) },
		Step: func(state, input, output any) (bool, any) {
			last, c, got := state.(int64), input.(call), output.(*answer)
			key := activity(c.N).Key
			recorded, cancelled := at[fact{key, journalfs.Recorded}], at[fact{key, journalfs.Cancelled}]
			want := answer{Position: recorded, Cancelled: cancelled > 0 && cancelled <= last}
			if c.Cancel {
				if recorded == 0 || recorded > last {
					return got == nil || *got == answer{}, last
				}
				want = answer{Position: cancelled, Cancelled: true}
			}
			if want.Position == 0 || want.Position > last+1 {
				return got == nil, last // only a call that died can have had no effect
			}
			want.New = want.Position == last+1
			return got == nil || *got == want, max(last, want.Position)
		},
	}
}

// withEffect drops the calls that died and cannot have written: another call
// was told that it wrote their entry, or there is none. Each would double the search.
func withEffect(ops []porcupine.Operation, final []journalfs.Entry) (kept []porcupine.Operation) {
	unclaimed := map[call]bool{}
	for _, e := range final {
		n, _ := strconv.Atoi(e.Key[1:])
		unclaimed[call{n, e.Kind == journalfs.Cancelled}] = true
	}
	for _, op := range ops {
		if got := op.Output.(*answer); got != nil && got.New {
			delete(unclaimed, op.Input.(call))
		}
	}
	for _, op := range ops {
		if op.Output.(*answer) != nil || unclaimed[op.Input.(call)] {
			kept = append(kept, op)
		}
	}
	return kept
}

func TestRecordIsLinearizableAmongKilledProcesses(t *testing.T) {
	for round := range crashtest.Scale(1, 20) {
		dir, history := t.TempDir(), filepath.Join(t.TempDir(), "history")
		require.NoError(t, crashtest.Chaos{
			Roles: []string{"recorder", "recorder", "recorder"}, Args: []string{dir, history},
			Kills: 20, Seed: crashtest.Seed() + uint64(round),
		}.Run())
		final := open(t, dir, nil, nil).all()
		require.NotEmpty(t, final)
		require.Equal(t, upTo(int64(len(final))), positions(final))
		ops, err := crashtest.ReadHistory[call, answer](history)
		require.NoError(t, err)
		ops = withEffect(ops, final)
		require.Equal(t, porcupine.Ok, porcupine.CheckOperationsTimeout(journalModel(final), ops, crashtest.Patience))
		assert.False(t, porcupine.CheckOperations(journalModel(final[1:]), ops), "the check misses a lost entry")
		t.Log(len(ops), "calls,", len(final), "entries")
	}
}

// projectorRole catches up and rebuilds in turn.
func projectorRole(stopped context.Context, args []string) error {
	return inStore(stopped, args[0], func(j *journalfs.Journal) error {
		err := j.CatchUp(stopped, balances())
		if err == nil {
			err = j.Rebuild(stopped, balances(), time.Time{})
		}
		if errors.Is(err, context.Canceled) {
			return nil
		}
		return err
	})
}

func TestProjectionIsExactAfterKills(t *testing.T) {
	f := fresh(t)
	f.recordRange(0, 200)
	f.cancel("k5")
	require.NoError(t, crashtest.Chaos{
		Roles: []string{"projector", "projector"}, Args: []string{f.dir}, Kills: crashtest.Scale(15, 300), Seed: crashtest.Seed(),
	}.Run())
	require.NoError(t, f.CatchUp(t.Context(), balances()))
	assert.Equal(t, f.totalsAsState(journalfs.ByMember), f.state("balances"))
}
