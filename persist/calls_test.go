package persist_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
)

func TestAWriteFlushesOnceAndACachedGetCallsNothing(t *testing.T) {
	var calls, flushes atomic.Int64
	process := simfs.New(simfs.Options{}).Start(func(c simfs.Call) error {
		calls.Add(1)
		if c.Op.Flushes() {
			flushes.Add(1)
		}
		return nil
	})
	t.Cleanup(process.Exit)
	db := open(t, process.Path("store"))
	put(t, db, "k", "the first write also announces the log")

	// A checkpoint, or the start of the watcher, may fall into any one attempt.
	require.Eventually(t, func() bool {
		flushes.Store(0)
		put(t, db, "k", "v")
		return flushes.Load() == 1
	}, time.Minute, time.Millisecond)
	assert.Eventually(t, func() bool {
		text(t, db, "k")
		calls.Store(0)
		return text(t, db, "k") == "v" && calls.Load() == 0
	}, time.Minute, time.Millisecond)
}
