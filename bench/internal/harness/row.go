// Package harness runs contestants side by side and judges them against targets.
//
// Every trial has a process and a directory of its own, so that no contestant
// inherits another's heap, threads or caches. The children are this same
// program, started again with a [Job] in their environment.
package harness

import (
	"cmp"
	"slices"
	"time"
)

// Subject is the name of the contestant that targets and profiles are about.
const Subject = "fsjournal"

// Row is one kind of work and those who compete at it.
type Row struct {
	Name        string
	About       string
	Contestants []Contestant
	Targets     []Target
}

// Contestant is one way to do a row's work.
type Contestant struct {
	Name string
	// Fixture, if set, is built before the row's first trial.
	Fixture *Fixture
	// Run does the work once, and fails if the outcome is wrong.
	Run func(*Trial) error
}

// Fixture is a directory that is built once and shared by all who give its name.
type Fixture struct {
	Name string
	// From, if set, is built first.
	From *Fixture
	// Perishable keeps it from being taken over from an earlier run.
	Perishable bool
	// Build fills the trial's Dir.
	Build func(*Trial) error
}

// Sample is what one trial measured. A zero field was not measured.
type Sample struct {
	Ops          int
	Elapsed      time.Duration
	P99, Slowest time.Duration
	PeakMemory   int64         // resident bytes of the largest process
	Bytes, Files int64         // allocated on disk; folders count as files
	Sent         int64         // bytes over a connection, both ways
	Written      int64         // bytes to the block device
	CommandTime  time.Duration // on the processor, of the commands that were run
	Heap         int64         // growth of the live Go heap
	Items        int           // the keys or entries that Heap and Files are spread over
}

// Result is a row with every contestant's samples, or the failure that ended it.
type Result struct {
	Row
	Samples map[string][]Sample
	Err     error
}

// Sorted returns a metric's values over a contestant's rounds, lowest first.
func (r Result) Sorted(contestant string, m Metric) []float64 {
	var values []float64
	for _, s := range r.Samples[contestant] {
		values = append(values, m.Of(s))
	}
	slices.Sort(values)
	return values
}

// Median returns the median of [Result.Sorted], which must not be empty.
func (r Result) Median(contestant string, m Metric) float64 {
	values := r.Sorted(contestant, m)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// best returns whichever of the contestants has the lowest median.
func (r Result) best(contestants []string, m Metric) string {
	return slices.MinFunc(contestants, func(a, b string) int { return cmp.Compare(r.Median(a, m), r.Median(b, m)) })
}
