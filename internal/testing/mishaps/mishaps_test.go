package mishaps

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
)

type operation struct {
	weight int
	run    func(*world)
}

// operations is everything that a step can do. An operation draws its own arguments, logs
// what it does, checks the answers and updates the model.
var operations = []operation{
	{16, (*world).store},
	{4, (*world).storeIf},
	{3, (*world).update},
	{5, (*world).churn},
	{4, (*world).batch},
	{3, (*world).rename},
	{4, (*world).delete},
	{7, (*world).transact},
	{2, (*world).storeTree},
	{1, (*world).renameTree},
	{1, (*world).deleteTree},
	{1, (*world).revertTree},
	{1, (*world).adopt},
	{1, (*world).purge},
	{3, (*world).setRetention},
	{3, (*world).collect},

	{6, (*world).get},
	{3, (*world).list},
	{7, (*world).useView},
	{8, (*world).find},
	{4, (*world).history},
	{5, (*world).watch},
	{5, (*world).changes},

	{2, (*world).useTable},
	{2, (*world).useQueue},
	{3, (*world).useOutbox},
	{3, (*world).record},
	{2, (*world).readJournal},
	{1, (*world).erase},
	{3, (*world).sync},
	{1, (*world).syncRemoval},
	{1, (*world).mergeBlockedErasure},
	{2, (*world).recordInTransaction},
	{1, (*world).trimJournal},
	{1, (*world).mergeGap},

	{2, (*world).backup},
	{2, (*world).restore},
	{3, (*world).archive},
	{2, (*world).restoreArchive},
	{2, (*world).checkAndRepair},

	{4, (*world).wait},
	{4, (*world).setClock},
	{3, (*world).restart},
	{2, (*world).cutPower},
	{2, (*world).fillOrFreeDisk},
	{3, (*world).editFile},
	{2, (*world).addFile},
	{2, (*world).removeFile},
	{1, (*world).moveClass},
	{1, (*world).copyStore},
	{2, (*world).snapshotOrRollBack},
	{2, (*world).rot},
	{3, (*world).spoilListing},
}

const stepsPerSequence = 36

var (
	only        = flag.Uint64("sequence", 0, "run only the sequence with this seed")
	maxFailures = flag.Uint64("failures", 3, "stop after this many sequences have failed")
)

func TestMishaps(t *testing.T) {
	// Simulated disks are short-lived, and collecting them often would take half the time.
	// Some survive one collection, so the heap needs a limit or it grows with each.
	defer debug.SetGCPercent(debug.SetGCPercent(1000))
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(1 << 30))

	first, count := (crashtest.Seed()-1)*1_000_000+1, uint64(crashtest.Scale(quickShare, 10_000))
	if *only != 0 {
		first, count = *only, 1
	}
	var started, failures atomic.Uint64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for n := started.Add(1); n <= count && failures.Load() < *maxFailures; n = started.Add(1) {
				s := newSequence(first + n - 1)
				if err := s.run(t); err != nil {
					failures.Add(1)
					t.Errorf("-sequence %d, shortened:\n%v", s.seed, s.shorten(t, err))
				}
			}
		})
	}
	workers.Wait()
}

// sequence has a seed for its machine and one for each step, so that leaving a step out
// does not change what the others draw.
type sequence struct {
	seed  uint64
	steps []uint64
}

func newSequence(seed uint64) sequence {
	s := sequence{seed: seed}
	for step := range uint64(stepsPerSequence) {
		s.steps = append(s.steps, step+1)
	}
	return s
}

// failure is the panic that ends a sequence.
type failure string

// run returns the trace of a sequence that fails.
func (s sequence) run(t *testing.T) error {
	return crashtest.Guard(func() (err error) {
		synctest.Test(t, func(*testing.T) {
			time.Sleep(time.Until(time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC)))
			w := &world{}
			defer func() {
				switch p := recover().(type) {
				case nil:
				case failure:
					err = fmt.Errorf("%s\nFAILED: %s", strings.Join(w.trace, "\n"), p)
				default:
					err = fmt.Errorf("%s\npanic: %v\n%s", strings.Join(w.trace, "\n"), p, debug.Stack())
				}
				w.shutDown()
				w.abandonView()
				w.abandonTransaction()
			}()
			s.step(w, 0, (*world).setUp)
			for _, step := range s.steps {
				s.step(w, step, (*world).anyOperation)
			}
			s.step(w, 0, (*world).verifyAll)
		})
		return err
	})
}

func (s sequence) step(w *world, step uint64, run func(*world)) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	w.ctx, w.rng, w.step = ctx, rand.New(rand.NewPCG(s.seed, step)), step
	run(w)
	w.sleep(10 * time.Millisecond)
}

// shorten leaves out every step that the sequence does not need in order to fail.
func (s sequence) shorten(t *testing.T, err error) error {
	for range 2 {
		for i := len(s.steps) - 1; i >= 0; i-- {
			shorter := sequence{s.seed, slices.Delete(slices.Clone(s.steps), i, i+1)}
			if failed := shorter.run(t); failed != nil {
				s, err = shorter, failed
			}
		}
	}
	return err
}

func (w *world) anyOperation() {
	total := 0
	for _, op := range operations {
		total += op.weight
	}
	n := w.rng.IntN(total)
	for _, op := range operations {
		n -= op.weight
		if n < 0 {
			op.run(w)
			return
		}
	}
}

// setUp makes a store in which each class has its own retention.
func (w *world) setUp() {
	w.boot()
	w.model = newModel()
	for _, c := range w.classes {
		c.retention = pick(w, retentions...)
		w.logf("%s has %s", c.name, describe(c.retention))
		w.must(w.writer().SetRetention(w.ctx, c.name, c.retention))
	}
}

// verifyAll requires that a store whose disk has room still gives every answer, and takes a write.
func (w *world) verifyAll() {
	w.logf("verify everything")
	w.freeDisk()
	w.finishTransaction()
	w.endView()
	for _, c := range w.classes {
		w.verifyClass(w.anyProcess(), c)
		w.verifyIndex(w.anyProcess(), c)
	}
	w.verifyTable()
	w.verifyQueue()
	w.verifyOutbox()
	w.readJournal()
	w.watch()
	w.changes()
	w.store()
}
