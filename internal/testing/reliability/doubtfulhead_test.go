package reliability

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/internal/testing/simfs"
)

// A head that could not be flushed may be on the disk all the same. The seeded sample seldom fails that flush.
func TestAFailedHeadIsWrittenAgainBeforeFilesAreReplaced(t *testing.T) {
	trial := crashtest.Trial{Disk: ext4, Plan: planOf(t, scripts["batches"]), Cuts: 4, Share: raceShare}
	runs, err := trial.Fail(crashtest.Fault{Name: "EIO of flushes from then on", Err: syscall.EIO, Hits: simfs.Op.Flushes, Lasting: true})
	require.NoError(t, err)
	require.Positive(t, runs)
}
