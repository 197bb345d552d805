package harness

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"
)

// LiveHeap returns the size of the Go heap once all garbage is gone.
func LiveHeap() int64 {
	runtime.GC()
	runtime.GC() // pools take two collections to empty
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// peakMemory returns this process's highest resident size. The one that
// getrusage reports would include the parent's, from before exec.
func peakMemory() (int64, error) {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib int64
	if _, err := fmt.Sscan(rest, &kib); err != nil {
		return 0, fmt.Errorf("read peak memory: %w", err)
	}
	return kib << 10, nil
}

// CountMemory notes the peak memory of a command that the trial ran. The figure
// is never below the trial's own.
func (t *Trial) CountMemory(p *os.ProcessState) {
	if usage, ok := p.SysUsage().(*syscall.Rusage); ok {
		t.Sample.PeakMemory = max(t.Sample.PeakMemory, usage.Maxrss<<10)
	}
}
