package journalfs_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

// site is an open journal on a simulated machine.
type site struct {
	*journalfs.Journal
	db  *persist.DB
	dir string
}

func openSite(dir string) (*site, error) {
	db, err := persist.Open(dir, &persist.Options{NoGC: true, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	j, err := journalfs.Open(db, atNoon())
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &site{j, db, dir}, nil
}

func (s *site) close() error { return errors.Join(s.Close(), s.db.Close()) }

// step is an operation that is whole or absent, and safe to repeat.
type step struct {
	name   string
	do     func(context.Context, *site) error
	effect func(model) model // nil if it changes no entry
}

func recording(list ...journalfs.Activity) step {
	return step{"record", func(ctx context.Context, s *site) error {
		_, err := s.RecordBatch(ctx, list)
		return err
	}, func(m model) model { return m.record(list...) }}
}

func cancelling(key string) step {
	return step{"cancel", func(ctx context.Context, s *site) error {
		_, err := s.Cancel(ctx, key)
		return err
	}, func(m model) model { return m.cancel(key) }}
}

const paidKey = "k777"

var (
	packing   = step{name: "pack", do: func(ctx context.Context, s *site) error { return s.PackNow(ctx, true) }}
	catchUp   = step{name: "catch up", do: func(ctx context.Context, s *site) error { return s.CatchUp(ctx, fewCommits()) }}
	rebuilder = step{name: "rebuild", do: func(ctx context.Context, s *site) error { return s.Rebuild(ctx, fewCommits(), time.Time{}) }}

	paying = step{"record with", func(ctx context.Context, s *site) error {
		var b persist.Batch
		b.Store("receipts", paidKey, "paid", persist.IfAbsent())
		_, err := s.RecordWith(ctx, activity(777), &b)
		return err
	}, func(m model) model { return m.record(activity(777)) }}

	erasing = step{"erase", func(ctx context.Context, s *site) error {
		if _, err := s.Erase(ctx, "user:zoe"); err != nil {
			return err
		}
		return noTrace(s.dir)
	}, func(m model) model { return m.erase("user:zoe") }}

	importing = step{"import", func(ctx context.Context, s *site) error {
		var text strings.Builder
		err := journalfs.Export(&text, func(yield func(journalfs.Entry, error) bool) { yield(imported.entries[0], nil) }, journalfs.CSV)
		if err == nil {
			_, err = s.Import(ctx, strings.NewReader(text.String()), nil)
		}
		return err
	}, func(model) model { return imported }}
	imported = model{last: 40}.record(byZoe(900))
)

func fewCommits() journalfs.Projection {
	p := balances()
	p.BatchSize = 2
	return p
}

var scripts = map[string][]step{
	"packing": {
		importing, recording(activity(0)), recording(activity(1)), paying, recording(activities(2, 22)...),
		cancelling("k1"), packing, cancelling("k0"),
	},
	"projections": {recording(activity(0), activity(1), activity(7)), catchUp, cancelling("k1"), rebuilder},
	"erasure":     {importing, recording(aboutZoe(1), byZoe(2)), catchUp, erasing, recording(byZoe(2), activity(3))},
}

var errTrace = errors.New("an erased member is still in a file")

func noTrace(dir string) error {
	fsys, kinds := vfs.At(dir), map[string]vfs.Kind{}
	if err := fsys.List(dir, func(name string, kind vfs.Kind) { kinds[strings.Clone(name)] = kind }); err != nil {
		return err
	}
	for name, kind := range kinds {
		path := filepath.Join(dir, name)
		var data []byte
		var err error
		if kind == vfs.Dir {
			err = noTrace(path)
		} else {
			data, err = vfs.ReadFile(fsys, path)
		}
		if strings.Contains(name, "zoe") || strings.Contains(string(data), "user:zoe") {
			return fmt.Errorf("%w: %s", errTrace, path)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // packing's lock file comes and goes
			return err
		}
	}
	return nil
}

// script runs steps, and tries one again after a fault.
type script struct {
	steps []step
	done  atomic.Int64
	full  bool // the fault is a full disk
}

func (w *script) Run(m *crashtest.Machine) (err error) {
	w.full = vfs.IsFull(m.Fault.Err)
	ctx, dir := context.Background(), m.Start()
	s, err := openSite(dir)
	if err != nil && m.Faulty() {
		m.Mend()
		s, err = openSite(dir)
	}
	if err != nil {
		return err
	}
	defer func() {
		if closing := s.close(); !m.Faulty() {
			err = errors.Join(err, closing)
		}
	}()
	for _, step := range w.steps {
		err := step.do(ctx, s)
		if err != nil && !errors.Is(err, errTrace) && m.Faulty() {
			m.Mend()
			err = step.do(ctx, s)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", step.name, err)
		}
		w.done.Add(1)
	}
	m.Mend()
	return verify(ctx, s, after(w.steps))
}

func after(steps []step) (m model) {
	for _, step := range steps {
		if step.effect != nil {
			m = step.effect(m)
		}
	}
	return m
}

// Expect allows the step under way to have happened or not. Doing it and the
// rest again must then lead to the same end as if nothing had failed.
func (w *script) Expect() crashtest.Plan {
	done := int(w.done.Load())
	return crashtest.Check(func(m *crashtest.Machine) (err error) {
		ctx := context.Background()
		s, err := openSite(m.Start())
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, s.close()) }()
		if slices.ContainsFunc(w.steps[:done], func(s step) bool { return s.name == erasing.name }) {
			if err := noTrace(s.dir); err != nil {
				return err
			}
		}
		allowed := []model{after(w.steps[:done]), after(w.steps[:min(done+1, len(w.steps))])}
		if w.full && done < len(w.steps) && w.steps[done].name == erasing.name {
			allowed = erasureInSteps(allowed[0], allowed[1])
		}
		if err := verify(ctx, s, allowed...); err != nil {
			return err
		}
		for _, step := range w.steps[done:] {
			if err := step.do(ctx, s); err != nil {
				return fmt.Errorf("%s again: %w", step.name, err)
			}
		}
		return verify(ctx, s, after(w.steps))
	}).Expect()
}

// erasureInSteps returns the states of an erasure on a full disk, which goes from the newest entries to the oldest.
func erasureInSteps(from, to model) []model {
	states := []model{from}
	for i, first := range from.entries {
		erased := slices.DeleteFunc(slices.Clone(to.entries), func(e journalfs.Entry) bool { return e.Position < first.Position })
		states = append(states, model{entries: slices.Concat(from.entries[:i], erased)})
	}
	return states
}

// verify checks that a journal is one of the models, and that all else agrees with it.
func verify(ctx context.Context, s *site, allowed ...model) error {
	entries, err := collect(s.Read(ctx, journalfs.Filter{}))
	if err != nil {
		return err
	}
	i := slices.IndexFunc(allowed, func(m model) bool { return reflect.DeepEqual(m.entries, entries) })
	if i < 0 {
		return fmt.Errorf("the journal holds positions %v, not %v", positions(entries), positions(allowed[0].entries))
	}
	if err := errors.Join(verifyArchive(ctx, s), verifyGap(ctx, s)); err != nil {
		return err
	}
	receipt, err := s.db.Fetch(ctx, "receipts", paidKey)
	if err != nil {
		return err
	}
	if receipt[0].Exists() != (allowed[i].find(paidKey, journalfs.Recorded) >= 0) {
		return errors.New("an activity and its batch did not commit together")
	}
	status, err := s.Status(ctx)
	if err != nil || len(status.Projections) == 0 {
		return err
	}
	if err := s.CatchUp(ctx, fewCommits()); err != nil {
		return err
	}
	want := map[string]string{}
	for member, total := range allowed[i].totals(journalfs.Filter{}, journalfs.ByMember) {
		want[member] = fmt.Sprint(total.Quantity)
	}
	state, err := stateOf(ctx, s.Journal, "balances")
	if err == nil && !maps.Equal(want, state) {
		err = fmt.Errorf("the balances are %v, not %v", state, want)
	}
	return err
}

func eachScript(t *testing.T, share float64, try func(*testing.T, crashtest.Trial)) {
	if crashtest.Long() {
		share = 0
	}
	run := func(scripts map[string][]step, share float64) {
		for name, steps := range scripts {
			t.Run(name, func(t *testing.T) {
				try(t, crashtest.Trial{Plan: func() crashtest.Workload { return &script{steps: steps} }, Cuts: crashtest.Scale(2, 8), Share: share})
			})
		}
	}
	run(scripts, share)
	run(slowScripts, share/3)
}

func TestPowerCuts(t *testing.T) {
	eachScript(t, 0.2, func(t *testing.T, trial crashtest.Trial) {
		states, err := trial.PowerCuts()
		require.NoError(t, err)
		require.Positive(t, states)
		t.Log(states, "crash states")
	})
}

func TestDiskFillsAndSpaceReturns(t *testing.T) {
	disk := simfs.New(simfs.Options{})
	process := disk.Start(nil)
	t.Cleanup(process.Exit)
	f := open(t, process.Path("store"), &persist.Options{NoGC: true, Logger: slog.New(slog.DiscardHandler)}, atNoon())
	var want model
	for blocks := range int64(8) {
		disk.SetCapacity(disk.Used() + blocks*simfs.BlockSize)
		var err error
		for err == nil {
			next := activities(int(want.last), int(want.last)+7)
			if _, err = f.RecordBatch(t.Context(), next); err != nil {
				require.True(t, vfs.IsFull(err), err)
				disk.SetCapacity(0)
				f.recordRange(int(want.last), int(want.last)+7) // the retry
			}
			want = want.record(next...)
		}
	}
	assert.Equal(t, want.entries, f.reopen().all())
}

func TestFaults(t *testing.T) {
	eachScript(t, 0.02, func(t *testing.T, trial crashtest.Trial) {
		faults := crashtest.Faults()
		random := rand.New(rand.NewPCG(crashtest.Seed(), uint64(len(t.Name()))))
		trial.Cuts = 1
		total := 0
		for _, i := range random.Perm(len(faults))[:crashtest.Scale(3, len(faults))] {
			runs, err := trial.Fail(faults[i])
			require.NoError(t, err, faults[i].Name)
			t.Log(faults[i].Name, runs, "runs")
			total += runs
		}
		require.Positive(t, total)
	})
}
