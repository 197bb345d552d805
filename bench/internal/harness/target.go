package harness

import (
	"fmt"
	"slices"
	"time"
)

// Target is an upper bound on one of the subject's medians: a multiple of the
// best rival's median, plus a constant.
type Target struct {
	text     string
	metric   Metric
	rivals   []string
	multiple float64
	constant float64
	speedup  bool // the ratio reads best as rival over subject
	only     []string
}

// Faster asks for factor times the speed of the fastest rival.
func Faster(factor float64, whom string, rivals ...string) Target {
	if len(rivals) == 0 {
		rivals = []string{whom}
	}
	return Target{text: fmt.Sprintf("speed ≥ %gx %s", factor, whom), metric: Cost, rivals: rivals, multiple: 1 / factor, speedup: true}
}

// Within allows factor times a rival's figure.
func Within(what string, m Metric, factor float64, rival string) Target {
	return Target{text: fmt.Sprintf("%s ≤ %gx %s", what, factor, rival), metric: m, rivals: []string{rival}, multiple: factor}
}

// AtMost allows a fixed figure.
func AtMost(what string, m Metric, limit float64) Target {
	return Target{text: fmt.Sprintf("%s ≤ %s", what, m.Format(limit)), metric: m, constant: limit}
}

// Plus allows some time beyond a target on [Cost].
func (t Target) Plus(d time.Duration) Target {
	t.text += " + " + Seconds(d.Seconds())
	t.constant = d.Seconds()
	return t
}

// On limits a target to some file systems. Elsewhere its ratio is only shown.
func (t Target) On(fileSystems ...string) Target {
	t.only = fileSystems
	return t
}

// Verdict is how the subject fared against a target.
type Verdict struct {
	Row, Target string
	Measured    string
	Margin      float64 // what is allowed over what was measured: 1 or more meets the target
	Binding     bool    // the target holds for this file system
}

// Outcome returns the verdict in a word or two.
func (v Verdict) Outcome() string {
	switch {
	case !v.Binding:
		return "not on this file system"
	case v.Margin >= 1:
		return "met"
	}
	return "MISSED"
}

// Judge returns a verdict for each target, and none if the row failed.
func (r Result) Judge(fileSystem string) []Verdict {
	if r.Err != nil {
		return nil
	}
	var verdicts []Verdict
	for _, t := range r.Targets {
		ours := r.Median(Subject, t.metric)
		allowed, measured := t.constant, t.metric.Format(ours)
		if len(t.rivals) > 0 {
			rival := r.best(t.rivals, t.metric)
			theirs := r.Median(rival, t.metric)
			allowed += t.multiple * theirs
			ratio := ours / theirs
			if t.speedup {
				ratio = 1 / ratio
			}
			measured = fmt.Sprintf("%sx %s", Number(ratio), rival)
			if t.constant > 0 {
				measured = fmt.Sprintf("%s against %s", t.metric.Format(ours), t.metric.Format(theirs))
			}
		}
		verdicts = append(verdicts, Verdict{
			Row: r.Name, Target: t.text, Measured: measured, Margin: allowed / ours,
			Binding: len(t.only) == 0 || slices.Contains(t.only, fileSystem),
		})
	}
	return verdicts
}
