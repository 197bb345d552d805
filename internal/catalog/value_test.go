package catalog

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheCacheEvictsWhatIsNotReadAgain(t *testing.T) {
	const limit = 10 * (1024 + valueOverhead)
	x := newFixture(t, limit, true)
	value, cold := strings.Repeat("v", 1024), numbered("cold", 50)
	x.write("txt", value, append(cold, "hot")...)
	x.get("hot")
	for _, name := range cold {
		x.opens = 0
		assert.Equal(t, value, x.get("hot"))
		require.Zero(t, x.opens, "a value in use has been evicted")
		assert.Equal(t, value, x.get(name))
		require.LessOrEqual(t, x.values.size, int64(limit))
	}

	x.opens = 0
	x.get(cold[len(cold)-1])
	assert.Zero(t, x.opens)
	assert.Equal(t, value, x.get(cold[0]))
	assert.Equal(t, value, x.get(cold[0]))
	assert.Equal(t, 1, x.opens, "an evicted value is read once more, and cached again")
}

func TestSomeValuesAreNotCached(t *testing.T) {
	for limit, size := range map[int64]int{-1: 1, 4000: 1001, 64 << 20: maxCachedValue + 1} {
		x := newFixture(t, limit, true)
		x.write("txt", strings.Repeat("v", size), "k")
		assert.Len(t, x.get("k"), size)
		assert.Len(t, x.get("k"), size)
		assert.Equal(t, 2, x.opens)
		assert.Zero(t, x.values.size)
	}
}

func TestANewListingOutdatesCachedValues(t *testing.T) {
	x := newFixture(t, 1<<20, true)
	v := x.put("k")[0]
	x.get("k")
	require.NoError(t, os.WriteFile(x.dir.Path(v), []byte("edited"), 0o600))
	assert.Equal(t, "v", x.get("k"))
	x.MarkStale(class)
	assert.Equal(t, "edited", x.get("k"))
}

func TestCachedValuesKeepNoOldListingAlive(t *testing.T) {
	x := newFixture(t, 1<<20, true)
	names := numbered("", 600)
	x.put(names...)
	before := heapSize()
	for _, name := range names[:300] {
		x.MarkStale(class)
		x.get(name)
	}
	assert.Less(t, heapSize()-before, int64(512<<10))
}
