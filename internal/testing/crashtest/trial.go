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

	onlyPoint int // if set, the one crash point before the end that is recorded, from 1
}

// PowerCuts runs the workload once, and then checks what a crash would leave
// before each change or flush: a kill of every process, and power cuts. It
// returns how many crash states it checked, and the first failure.
func (tr Trial) PowerCuts() (states int, err error) {
	points, err := tr.record(simfs.New(tr.Disk), tr.Plan(), nil)
	if err != nil {
		return 0, err
	}
	return tr.crashEach(points)
}

// AfterSkips is PowerCuts for a hook that skips fsyncs. It tries only where a loss is most likely: at
// the window crash points after each skip, and at the end.
func (tr Trial) AfterSkips(window int) (states int, err error) {
	points, err := tr.record(simfs.New(tr.Disk), tr.Plan(), nil)
	if err != nil {
		return 0, err
	}
	end := points[len(points)-1]
	points = append(slices.DeleteFunc(points, func(m crashPoint) bool { return m.missed == 0 || m.missed > window }), end)
	slices.Reverse(points) // the later, the more there is to lose
	return tr.crashEach(points)
}

func (tr Trial) crashEach(points []crashPoint) (states int, err error) {
	return tr.each(len(points), func(i int, rng *rand.Rand) (int, error) { return tr.crash(points[i], rng) })
}

// crashPoint is a state of the disk, with what the workload had been promised by then.
type crashPoint struct {
	name   string
	missed int // crash points since the hook last skipped an fsync, from 1; or 0
	disk   *simfs.Disk
	expect Plan
}

// recorder collects the crash points of one run.
type recorder struct {
	disk     *simfs.Disk
	workload Workload
	passed   atomic.Int64 // crash points, recorded or not

	mu     sync.Mutex
	points []crashPoint
	missed int
}

func (r *recorder) skipped() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.missed = 1
}

func (r *recorder) take(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	m := crashPoint{name: fmt.Sprintf("moment %d, %s", r.passed.Load(), name), missed: r.missed}
	r.missed += min(r.missed, 1)
	m.disk = r.disk.Snapshot(func() { m.expect = r.workload.Expect() })
	r.points = append(r.points, m)
}

// record runs a workload and returns its crash points. With a fault, it returns only those after the
// first failed call.
func (tr Trial) record(disk *simfs.Disk, w Workload, fault *injector) ([]crashPoint, error) {
	r := &recorder{disk: disk, workload: w}
	m := &Machine{Disk: disk}
	if fault != nil {
		m.Fault, m.endFault = fault.fault, fault.endFault
	}
	m.hook = func(c simfs.Call) error {
		isPoint := c.Op.Changes() || c.Op.Flushes()
		if isPoint && fault != nil {
			fault.moments.Add(1)
		}
		if isPoint && (fault == nil || fault.firstFailure() != "") {
			if n := r.passed.Add(1); tr.onlyPoint == 0 || n == int64(tr.onlyPoint) {
				r.take("before " + c.String())
			}
		}
		if fault != nil {
			if fault.fault.Evict && fault.firstFailure() != "" {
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
	return r.points, err
}

// crash checks a kill and some power cuts at one crash point.
func (tr Trial) crash(m crashPoint, rng *rand.Rand) (states int, err error) {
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
	points, err := tr.record(disk, w, nil)
	states, tr.Again, tr.Cuts = 1, 0, min(tr.Cuts, 2)
	for _, m := range points {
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

// Fail runs the workload once for each call that the fault can hit, failing that
// call. It then crashes each run at its end and at a random moment after the
// fault. It returns how many runs it made, and the first failure.
func (tr Trial) Fail(f Fault) (runs int, err error) {
	counter := &injector{fault: f, left: -1}
	if _, err := tr.record(simfs.New(tr.Disk), tr.Plan(), counter); err != nil {
		return 0, err
	}
	calls := -1 - counter.left
	return tr.each(calls, func(n int, rng *rand.Rand) (int, error) {
		// A write that falsely succeeded is most exposed soon after the fault.
		faulty, fault := tr, &injector{fault: f, left: n}
		faulty.onlyPoint = 1 + rng.IntN(1+rng.IntN(1+int(counter.moments.Load())*(calls-n)/calls))
		points, err := faulty.record(simfs.New(tr.Disk), tr.Plan(), fault)
		for i := len(points) - 1; i >= 0 && err == nil; i-- {
			_, err = tr.crash(points[i], rng)
		}
		if err != nil {
			return 1, fmt.Errorf("%s at call %d, %s: %w", f.Name, n, fault.firstFailure(), err)
		}
		return 1, nil
	})
}
