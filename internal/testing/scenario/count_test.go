package scenario

import (
	"context"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

// count increments one key, and records the same activities as every other process.
func count(_ context.Context, db *persist.DB, j *journalfs.Journal, args []string) error {
	ctx := context.Background()
	times, err := strconv.Atoi(args[0])
	for i := 0; i < times && err == nil; i++ {
		_, err = db.Update(ctx, "counters", "n", func(o persist.Object) (any, error) {
			n, err := number(o)
			return n + 1, err
		})
		if err == nil {
			_, err = j.Record(ctx, journalfs.Activity{Key: strconv.Itoa(i), Member: "member:1", Verb: "counted", Quantity: 1})
		}
		if err == nil && i%100 == 50 { // besides the background's, which a short run hardly meets
			_, err = db.GC(ctx)
		}
	}
	return err
}

func TestFourProcessesCountAndRecord(t *testing.T) {
	t.Parallel()
	dir, times := t.TempDir(), crashtest.Scale(200, 1000)
	four(t, "count", dir, strconv.Itoa(times))()

	db, j := open(t, dir, nil)
	counter, err := db.Get(t.Context(), "counters", "n")
	require.NoError(t, err)
	n, err := number(counter)
	require.NoError(t, err)
	assert.EqualValues(t, 4*times, n)

	recorded := 0
	for entry, err := range j.Read(t.Context(), journalfs.Filter{}) {
		require.NoError(t, err)
		require.Equal(t, strconv.Itoa(recorded), entry.Key)
		recorded++
		require.EqualValues(t, recorded, entry.Position)
	}
	assert.Equal(t, times, recorded)
	t.Logf("the count is %d; %d activities are at positions without a gap", n, recorded)
}
