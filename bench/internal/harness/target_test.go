package harness

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestJudge(t *testing.T) {
	costing := func(milliseconds ...time.Duration) (samples []Sample) {
		for _, ms := range milliseconds {
			samples = append(samples, Sample{Ops: 10, Elapsed: 10 * ms * time.Millisecond, PeakMemory: 2 << 20})
		}
		return samples
	}
	samples := map[string][]Sample{Subject: costing(90, 1, 2), "slow": costing(9, 11), "quick": costing(3), "limit": costing(1)}
	for _, c := range []struct {
		target            Target
		measured, outcome string
		margin            float64
	}{
		{Faster(2, "slow"), "5x slow", "met", 2.5},
		{Faster(2, "all", "slow", "quick"), "1.5x quick", "MISSED", 0.75},
		{Within("time", Cost, 1.5, "limit"), "2x limit", "MISSED", 0.75},
		{Within("time", Cost, 1.5, "limit").Plus(time.Millisecond), "2 ms against 1 ms", "met", 1.25},
		{AtMost("memory", PeakMemory, 1<<20), "2 MiB", "MISSED", 0.5},
		{Faster(3, "quick").On(XFS), "1.5x quick", "MISSED", 0.5},
		{Faster(3, "quick").On(JournaledExt4), "1.5x quick", "not on this file system", 0.5},
	} {
		v := Result{Row: Row{Targets: []Target{c.target}}, Samples: samples}.Judge(XFS)[0]
		require.Equal(t, c.measured, v.Measured, v.Target)
		require.Equal(t, c.outcome, v.Outcome(), v.Target)
		require.InDelta(t, c.margin, v.Margin, 1e-9, v.Target)
	}
}
