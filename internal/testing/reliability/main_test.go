package reliability

import (
	"runtime/debug"
	"testing"

	"go.uber.org/goleak"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
)

func TestMain(m *testing.M) {
	crashtest.PlayRole(roles)
	// Simulated disks are short-lived, and collecting them often would take half the time.
	debug.SetGCPercent(1000)
	debug.SetMemoryLimit(1 << 30)
	goleak.VerifyTestMain(m)
}
