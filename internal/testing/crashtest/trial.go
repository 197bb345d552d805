package crashtest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
)

// Trial takes a workload through the failures of a simulated disk.
type Trial struct {
	Disk simfs.Options
	Plan Plan
	// Cuts is how many power cuts are tried on each state. Up to
	// [simfs.FixedCuts] of them, and about half, are the fixed ones.
	Cuts int
	// Again is the share of recoveries that are themselves cut at every call.
	Again float64
	// Share is the share of calls that are tried, or 0 for all.
	Share float64
	// Hook, if set, sees every call that the trial does not fail.
	Hook simfs.Hook
}

// PowerCuts runs the workload once, and then checks what a crash would leave
// before each change or flush: a kill of every process, and power cuts. It
// returns how many crash states it checked, and the first failure.
func (tr Trial) PowerCuts() (states int, err error) {
	moments, err := tr.record(simfs.New(tr.Disk), tr.Plan(), nil)
	if err != nil {
		return 0, err
	}
	return tr.crashEach(moments)
}

// AfterSkips is PowerCuts for a hook that skips flushes. It tries only where a
// loss is likeliest: so many moments after each skip, and the end.
func (tr Trial) AfterSkips(window int) (states int, err error) {
	moments, err := tr.record(simfs.New(tr.Disk), tr.Plan(), nil)
	if err != nil {
		return 0, err
	}
	end := moments[len(moments)-1]
	moments = append(slices.DeleteFunc(moments, func(m moment) bool { return m.missed == 0 || m.missed > window }), end)
	slices.Reverse(moments) // the later, the more there is to lose
	return tr.crashEach(moments)
}

func (tr Trial) crashEach(moments []moment) (states int, err error) {
	return tr.each(len(moments), func(i int, rng *rand.Rand) (int, error) { return tr.crash(moments[i], rng) })
}

// moment is a state of the disk, with what had been promised by then.
type moment struct {
	name   string
	missed int // moments since the hook last skipped a flush, from 1; or 0
	disk   *simfs.Disk
	expect Plan
}

// recorder collects the moments of one run.
type recorder struct {
	disk     *simfs.Disk
	workload Workload

	mu      sync.Mutex
	moments []moment
	missed  int
}

func (r *recorder) skipped() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.missed = 1
}

func (r *recorder) take(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	m := moment{name: fmt.Sprintf("moment %d, %s", len(r.moments), name), missed: r.missed}
	r.missed += min(r.missed, 1)
	m.disk = r.disk.Snapshot(func() { m.expect = r.workload.Expect() })
	r.moments = append(r.moments, m)
}

// record runs a workload and returns its moments: under a fault, only those
// after the fault has struck.
func (tr Trial) record(disk *simfs.Disk, w Workload, fault *injector) ([]moment, error) {
	r := &recorder{disk: disk, workload: w}
	m := &Machine{Disk: disk}
	if fault != nil {
		m.Fault, m.mend = fault.fault, fault.mend
	}
	m.hook = func(c simfs.Call) error {
		if (c.Op.Changes() || c.Op.Flushes()) && (fault == nil || fault.struck() != "") {
			r.take("before " + c.String())
		}
		if fault != nil {
			if fault.fault.Evict && fault.struck() != "" {
				disk.Evict()
			}
			if err := fault.hook(c); err != nil && fault.fault.Silent {
				disk.LoseWrites()
			} else if err != nil {
				return err
			}
		}
		if tr.Hook == nil {
			return nil
		}
		err := tr.Hook(c)
		if errors.Is(err, simfs.ErrSkip) {
			r.skipped()
		}
		return err
	}
	err := m.run(w)
	r.take("at the end")
	return r.moments, err
}

// crash checks a kill and some power cuts at one moment.
func (tr Trial) crash(m moment, rng *rand.Rand) (states int, err error) {
	fixed := rng.Perm(simfs.FixedCuts)[:min(simfs.FixedCuts, (tr.Cuts+rng.IntN(2))/2)]
	for i := range tr.Cuts + 1 {
		var disk *simfs.Disk
		how := "killed"
		if i == tr.Cuts {
			disk = m.disk.Snapshot(nil)
			if rng.IntN(2) == 0 {
				how = "killed, cache evicted"
				disk.Evict()
			}
		} else {
			seed := rng.Uint64()
			if i < len(fixed) {
				seed = uint64(fixed[i])
			}
			how, disk = fmt.Sprint("cut with seed ", seed), m.disk.Cut(seed)
		}
		n, err := tr.recover(disk, m.expect(), rng)
		states += n
		if err != nil {
			return states, fmt.Errorf("%s: %s: %w", m.name, how, err)
		}
	}
	return states, nil
}

func (tr Trial) recover(disk *simfs.Disk, w Workload, rng *rand.Rand) (states int, err error) {
	if rng.Float64() >= tr.Again {
		return 1, (&Machine{Disk: disk, hook: tr.Hook}).run(w)
	}
	moments, err := tr.record(disk, w, nil)
	states, tr.Again, tr.Cuts = 1, 0, min(tr.Cuts, 2)
	for _, m := range moments {
		if err != nil {
			break
		}
		var n int
		if n, err = tr.crash(m, rng); err != nil {
			err = fmt.Errorf("then in recovery: %w", err)
		}
		states += n
	}
	return states, err
}

// each runs the trial's share of n jobs on all cores until one fails, and adds
// up their counts. Each job has a random source of its own, so that the order
// of work changes no choice.
func (tr Trial) each(n int, job func(i int, rng *rand.Rand) (int, error)) (int, error) {
	var (
		next, total atomic.Int64
		failure     atomic.Pointer[error]
		workers     sync.WaitGroup
	)
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for i := int(next.Add(1) - 1); i < n && failure.Load() == nil; i = int(next.Add(1) - 1) {
				rng := rand.New(rand.NewPCG(Seed(), uint64(n)<<32+uint64(i)))
				if tr.Share > 0 && rng.Float64() >= tr.Share {
					continue
				}
				count, err := job(i, rng)
				total.Add(int64(count))
				if err != nil {
					failure.CompareAndSwap(nil, &err)
				}
			}
		})
	}
	workers.Wait()
	if err := failure.Load(); err != nil {
		return int(total.Load()), *err
	}
	return int(total.Load()), nil
}
