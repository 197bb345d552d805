package harness

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Trial is one contestant's turn, as its own process sees it.
type Trial struct {
	Job
	Sample Sample
	Ctx    context.Context

	latencies   []time.Duration
	deviceBytes int64
	dismissed   chan struct{}
}

// Path returns the directory of the contestant's fixture, or of one that it is built from.
func (t *Trial) Path(f *Fixture) string { return filepath.Join(t.Fixtures, f.Name) }

// Time runs the steps inside the clock, stopping at the first that fails.
// A trial calls it once. In a worker it first waits for the signal to start.
func (t *Trial) Time(steps ...func() error) (err error) {
	runtime.GC()
	if t.Worker > 0 {
		if err := t.awaitStart(); err != nil {
			return err
		}
	}
	if t.Profiles != "" {
		f, createErr := os.CreateTemp(t.Profiles, "cpu")
		if createErr != nil {
			return createErr
		}
		defer func() {
			pprof.StopCPUProfile()
			err = errors.Join(err, f.Close())
		}()
		if err := pprof.StartCPUProfile(f); err != nil {
			return err
		}
	}
	start := time.Now()
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	t.Sample.Elapsed += time.Since(start)
	if n := len(t.latencies); n > 0 {
		slices.Sort(t.latencies)
		t.Sample.P99, t.Sample.Slowest = t.latencies[n*99/100], t.latencies[n-1]
	}
	peak, err := peakMemory()
	t.Sample.PeakMemory = max(t.Sample.PeakMemory, peak)
	return err
}

// Untimed stops the clock for part of a step.
func (t *Trial) Untimed(fn func() error) error {
	start := time.Now()
	defer func() { t.Sample.Elapsed -= time.Since(start) }()
	return fn()
}

// Once returns a step that calls fn, and counts as ops operations.
func (t *Trial) Once(ops int, fn func() error) func() error {
	return func() error {
		t.Sample.Ops += ops
		return fn()
	}
}

// Repeat returns a step that shares op(0) to op(n-1) among goroutines, and
// notes how long each call takes.
func (t *Trial) Repeat(n, goroutines int, op func(i int) error) func() error {
	t.latencies = make([]time.Duration, n)
	return t.Once(n, func() error {
		return Parallel(n, goroutines, func(i int) error {
			start := time.Now()
			err := op(i)
			t.latencies[i] = time.Since(start)
			return err
		})
	})
}

// Sustain returns a step that calls op(0), op(1) and so on for a span of time.
// It notes how long one call in every stride takes: reading the clock each time
// would be much of the cost of a cached read.
func (t *Trial) Sustain(span time.Duration, stride int, op func(i int) error) func() error {
	return func() error {
		for end := time.Now().Add(span); ; {
			start, elapsed := time.Now(), t.Sample.Elapsed
			for k := range stride {
				if err := op(t.Sample.Ops); err != nil {
					return err
				}
				t.Sample.Ops++
				if k == 0 {
					t.latencies = append(t.latencies, time.Since(start)+t.Sample.Elapsed-elapsed)
				}
			}
			if time.Until(end) <= 0 {
				return nil
			}
		}
	}
}

// Parallel shares op(0) to op(n-1) among goroutines, which stop at an error.
func Parallel(n, goroutines int, op func(i int) error) error {
	var (
		next    atomic.Int64
		failure atomic.Pointer[error]
		running sync.WaitGroup
	)
	for range goroutines {
		running.Go(func() {
			for i := int(next.Add(1)) - 1; i < n && failure.Load() == nil; i = int(next.Add(1)) - 1 {
				if err := op(i); err != nil {
					failed := err // so that only a failure allocates
					failure.CompareAndSwap(nil, &failed)
				}
			}
		})
	}
	running.Wait()
	if err := failure.Load(); err != nil {
		return *err
	}
	return nil
}
