// Package crashtest runs workloads through power cuts, faults and kills.
//
// A [Trial] takes a [Workload] through every call that it makes on a simulated
// disk. [Chaos] kills and pauses real processes, whose operations go into a
// [History] for Porcupine.
//
// Tests run a seeded share by default. The flag -long, or FSJOURNAL_LONG=1 for
// a run over many packages, selects the long form. FSJOURNAL_SEED sets the seed.
package crashtest

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"time"
)

var long = flag.Bool("long", os.Getenv("FSJOURNAL_LONG") != "", "run the long form of the reliability tests")

// Long reports whether the long form was asked for.
func Long() bool { return *long }

// Scale picks the size of a test.
func Scale(short, long int) int {
	if Long() {
		return long
	}
	return short
}

// Seed returns the seed from which all random choices follow.
func Seed() uint64 {
	seed, err := strconv.ParseUint(os.Getenv("FSJOURNAL_SEED"), 10, 64)
	if err != nil {
		return 1
	}
	return seed
}

// Patience is the timeout after which a test counts as hung.
const Patience = 2 * time.Minute

// Guard runs f, and turns a panic or a hang into an error.
func Guard(f func() error) error {
	done := make(chan error, 1)
	go func() {
		defer func() {
			if p := recover(); p != nil {
				done <- fmt.Errorf("panic: %v\n%s", p, debug.Stack())
			}
		}()
		done <- f()
	}()
	timer := time.NewTimer(Patience)
	defer timer.Stop()
	select {
	case err := <-done:
		return err
	case <-timer.C:
		stacks := make([]byte, 1<<20)
		return fmt.Errorf("hang:\n%s", stacks[:runtime.Stack(stacks, true)])
	}
}
