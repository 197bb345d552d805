package harness

import (
	"math"
	"strconv"
)

// Metric is a figure taken from a sample. Lower is always better.
type Metric struct {
	Of     func(Sample) float64
	Format func(float64) string
}

// The metrics.
var (
	Cost            = Metric{func(s Sample) float64 { return s.Elapsed.Seconds() / float64(s.Ops) }, Seconds}
	P99             = Metric{func(s Sample) float64 { return s.P99.Seconds() }, Seconds}
	Slowest         = Metric{func(s Sample) float64 { return s.Slowest.Seconds() }, Seconds}
	PeakMemory      = Metric{func(s Sample) float64 { return float64(s.PeakMemory) }, Bytes}
	DiskBytes       = Metric{func(s Sample) float64 { return float64(s.Bytes) }, Bytes}
	SentBytes       = Metric{func(s Sample) float64 { return float64(s.Sent) }, Bytes}
	DeviceBytes     = Metric{func(s Sample) float64 { return float64(s.Written) / float64(s.Ops) }, Bytes}
	CommandTime     = Metric{func(s Sample) float64 { return s.CommandTime.Seconds() / float64(s.Ops) }, Seconds}
	Files           = Metric{func(s Sample) float64 { return float64(s.Files) }, Number}
	HeapPerItem     = Metric{func(s Sample) float64 { return float64(max(s.Heap, 1)) / float64(s.Items) }, Bytes}
	FilesPerMillion = Metric{func(s Sample) float64 { return float64(s.Files) * 1e6 / float64(s.Items) }, Number}
)

// Number formats v with thousands separated, or to three digits if it is small.
func Number(v float64) string {
	if v < 100 {
		return strconv.FormatFloat(v, 'g', 3, 64)
	}
	text := strconv.FormatFloat(math.Round(v), 'f', 0, 64)
	for i := len(text) - 3; i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// Seconds formats a duration in the unit that suits it.
func Seconds(v float64) string { return inUnits(v*1e9, 1000, "ns", "µs", "ms", "s") }

// Bytes formats a size in the unit that suits it.
func Bytes(v float64) string { return inUnits(v, 1024, "B", "KiB", "MiB", "GiB") }

func inUnits(v, step float64, units ...string) string {
	for v >= step && len(units) > 1 {
		v, units = v/step, units[1:]
	}
	return Number(v) + " " + units[0]
}
