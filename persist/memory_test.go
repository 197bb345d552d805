package persist_test

import (
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
)

func heapSize() int64 {
	runtime.GC()
	runtime.GC() // which empties pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// commitEach has add put n numbered keys into batches.
func commitEach(t testing.TB, db *persist.DB, n int, add func(b *persist.Batch, number string)) {
	t.Helper()
	for first := 0; first < n; first += 500 {
		var b persist.Batch
		for i := first; i < min(n, first+500); i++ {
			add(&b, strconv.Itoa(i))
		}
		_, err := db.Commit(t.Context(), &b)
		require.NoError(t, err)
	}
}

func TestDeletedKeysOfAClassWithExpiryAreFreed(t *testing.T) {
	db, _, _ := newClockedStore(t, persist.Retention{Expire: time.Hour})
	put(t, db, "kept", "v")
	sweep(t, db)
	before := heapSize()
	commitEach(t, db, 4000, func(b *persist.Batch, number string) { b.Store("c", number, "v") })
	sweep(t, db)
	commitEach(t, db, 4000, func(b *persist.Batch, number string) { b.Delete("c", number) })
	sweep(t, db)
	assert.Less(t, heapSize()-before, int64(300<<10))
}

func TestAStoreWithoutGCCollectsMoreKeysThanItRemembers(t *testing.T) {
	db, clock, dir := newClockedStore(t, persist.Retention{Expire: time.Hour})
	put(t, db, "early", "v")
	sweep(t, db)
	commitEach(t, db, 4200, func(b *persist.Batch, number string) { b.Store("c", number, "v") })
	sweep(t, db)
	clock.advance(2 * time.Hour)
	sweep(t, db)
	assert.Empty(t, files(t, dir))
}

func TestFetchPrefixCostsWhatItReturns(t *testing.T) {
	db, _ := newStore(t)
	commitEach(t, db, 2000, func(b *persist.Batch, number string) { b.Store("c", "a/"+number, "v") })
	put(t, db, "a/k", "v")
	allocations := testing.AllocsPerRun(100, func() {
		objects, err := db.FetchPrefix(t.Context(), "c", "a/k")
		require.NoError(t, err)
		require.Len(t, objects, 1)
	})
	assert.Less(t, allocations, 500.0)
}

func TestAWatchThatIsDroppedUnreadIsFreed(t *testing.T) {
	db, _ := newStore(t)
	before := heapSize()
	for range 2000 {
		db.Watch(t.Context(), "c", "", persist.Version{})
	}
	assert.Eventually(t, func() bool { return heapSize()-before < 2000*300 }, hangLimit, 10*time.Millisecond)
}
