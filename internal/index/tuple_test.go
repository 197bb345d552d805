package index

import (
	"cmp"
	"math"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func text(t testing.TB, fields ...any) string {
	t.Helper()
	tuple, err := Encode(fields...)
	require.NoError(t, err)
	return tuple.Text
}

func TestNumbersOfAnyTypeSortByValue(t *testing.T) {
	exact := map[any]*big.Float{}
	for _, base := range []uint64{0, 1 << 53, 1 << 54, 1<<62 + 1<<10, 1 << 63, math.MaxUint64 - 2050} {
		for _, offset := range []uint64{0, 1, 2, 3, 1023, 1024, 2047, 2048, 2050, math.MaxUint64} {
			n := base + offset
			exact[n], exact[int64(n)], exact[-int64(n)] = new(big.Float).SetUint64(n), new(big.Float).SetInt64(int64(n)), new(big.Float).SetInt64(-int64(n))
			for _, f := range []float64{float64(n), -float64(n), float64(n) + 0.5, math.Inf(1), math.Inf(-1)} {
				exact[f] = big.NewFloat(f)
			}
		}
	}
	for a, x := range exact {
		for b, y := range exact {
			if strings.Compare(text(t, a), text(t, b)) != x.Cmp(y) {
				t.Fatalf("%T %v and %T %v", a, a, b, b)
			}
		}
	}
	assert.Equal(t, text(t, 0), text(t, math.Copysign(0, -1)))
}

func FuzzTuplesSortAsTheirFields(f *testing.F) {
	f.Add("a", int64(1), "a\x00", int64(-1))
	f.Add("a\x00\x01", int64(-5e18), "a", int64(5e18))
	f.Add("", int64(-1), "", int64(0))
	f.Add("a\xff", int64(0), "a\x00\xff", int64(0))
	f.Fuzz(func(t *testing.T, a string, i int64, b string, j int64) {
		got := strings.Compare(text(t, a, time.Unix(0, i)), text(t, []byte(b), new(time.Unix(0, j).UTC())))
		assert.Equal(t, cmp.Or(strings.Compare(a, b), cmp.Compare(i, j)), got)
		assert.Equal(t, a == b, strings.HasPrefix(text(t, a, i), text(t, b)))
	})
}

func TestAFieldWithoutAnOrderIsRefused(t *testing.T) {
	_, err := Encode("a", []string{"b"})
	assert.ErrorContains(t, err, "not []string")
}
