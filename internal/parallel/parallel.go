// Package parallel spreads many small, independent steps over a few goroutines.
package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// stepsEach is the fewest steps that are worth a goroutine.
const stepsEach = 16

// Cores is how many goroutines are worth having for steps on files. More would
// only wait for the file system's locks.
var Cores = sync.OnceValue(func() int { return min(runtime.GOMAXPROCS(0), 4) })

// For calls step for 0 to n-1 on up to the given number of goroutines, the
// caller's among them. It returns the first error, and starts no step after that.
func For(n, goroutines int, step func(i int) error) error {
	if n == 1 {
		return step(0)
	}
	var next atomic.Int64
	var first atomic.Pointer[error]
	work := func() {
		for i := next.Add(1) - 1; i < int64(n) && first.Load() == nil; i = next.Add(1) - 1 {
			if err := step(int(i)); err != nil {
				first.CompareAndSwap(nil, new(err))
			}
		}
	}
	var others sync.WaitGroup
	for range min(goroutines, n/stepsEach) - 1 {
		others.Go(work)
	}
	work()
	others.Wait()
	if err := first.Load(); err != nil {
		return *err
	}
	return nil
}
