package keytable

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTableHoldsEveryPairInLittleMemory(t *testing.T) {
	const pairs = 100_000
	random := rand.New(rand.NewPCG(1, 2))
	var table Table
	want := map[uint32][]int64{}
	for row := range int64(pairs) {
		hash := random.Uint32()
		if row%1000 == 0 {
			hash = []uint32{0, 1<<32 - 1}[row/1000%2]
		}
		table.Add(hash, row)
		want[hash] = append(want[hash], row)
	}
	for hash, rows := range want {
		require.Equal(t, rows, slices.Sorted(table.Rows(hash)))
		require.Equal(t, want[hash^1], slices.Sorted(table.Rows(hash^1)))
	}
	slots := 0
	for _, s := range table.shards {
		slots += len(s.slots)
	}
	assert.LessOrEqual(t, 8*slots, 15*pairs)
}
