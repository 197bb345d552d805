package spill

import (
	"cmp"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSorterIsStableAndLeavesNothing(t *testing.T) {
	scratch := t.TempDir()
	t.Setenv("TMPDIR", scratch)
	random := rand.New(rand.NewPCG(1, 2))
	for _, runBytes := range []int{1, 500, 1 << 20} {
		s := Sorter{RunBytes: runBytes}
		keys, want := make([]int64, 300), make([]int, 300)
		for i := range keys {
			keys[i], want[i] = random.Int64N(50), i
			require.NoError(t, s.Add([]byte{1, 2, 3, 4, 5, 6, 7, byte(keys[i] / 10), byte(keys[i])}, []byte(strconv.Itoa(i))))
		}
		slices.SortStableFunc(want, func(a, b int) int { return cmp.Compare(keys[a], keys[b]) })
		var got []int
		require.NoError(t, s.Drain(func(_, record []byte) error {
			i, err := strconv.Atoi(string(record))
			got = append(got, i)
			return err
		}))
		assert.Equal(t, want, got)
		require.NoError(t, s.Close())
	}
	left, err := os.ReadDir(scratch)
	require.NoError(t, err)
	assert.Empty(t, left)
}
