package persist_test

import (
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
)

// The test has a clock of its own, so no background work falls between its steps.
func TestAWriteFlushesOnceAndACachedGetCallsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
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

		for range 10 {
			flushes.Store(0)
			put(t, db, "k", "v")
			assert.EqualValues(t, 1, flushes.Load())

			text(t, db, "k")
			calls.Store(0)
			assert.Equal(t, "v", text(t, db, "k"))
			assert.Zero(t, calls.Load())
		}
	})
}
