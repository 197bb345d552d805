package parallel_test

import (
	"io"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/parallel"
)

func TestEachStepRunsOnce(t *testing.T) {
	for _, n := range []int{0, 1, 1000} {
		runs := make([]int, n)
		require.NoError(t, parallel.For(n, 4, func(i int) error { runs[i]++; return nil }))
		assert.Equal(t, slices.Repeat([]int{1}, n), runs)
	}
}

func TestAnErrorStopsTheRest(t *testing.T) {
	steps := 0
	require.ErrorIs(t, parallel.For(1000, 1, func(int) error { steps++; return io.EOF }), io.EOF)
	assert.Equal(t, 1, steps)
}
