package packindex

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func sample(n int) ([]Row, []byte) {
	var b Builder
	rows := make([]Row, n)
	for i := range rows {
		at := int64(i)
		rows[i] = Row{
			Key: fmt.Sprint("k", i), Member: fmt.Sprint("m:", i%7), Object: fmt.Sprint("o:", i%300), Verb: fmt.Sprint("v", i%3),
			Position: 1<<40 + 3*at, Time: 1e9 + at*at, Delta: (at + 1) * (1 - at%2*2), End: 100 * (at + 1),
		}
		b.Add(rows[i])
	}
	return rows, b.Finish(Source{Size: 100 * int64(n), Sum: 42})
}

// readBack returns the columns as rows, and the place of each row by its key.
func readBack(data []byte, want []Row) (rows []Row, places []int, err error) {
	ix, err := Open(bytes.NewReader(data))
	if err != nil {
		return nil, nil, err
	}
	c := Cursor{Index: ix}
	for i, row := range want {
		_, row.End = c.Span(i)
		row.Position, row.Time, row.Delta, row.Verb = c.Position(i), c.Time(i), c.Delta(i), c.Verbs[c.Verb(i)].Name
		rows, places = append(rows, row), c.Find(places, Key, Hash(row.Key))
		if i < 300 && (!slices.Contains(c.Find(nil, Member, Hash(row.Member)), i) || !slices.Contains(c.Find(nil, Object, Hash(row.Object)), i)) {
			places = append(places, -1)
		}
	}
	c.ChecksumBefore(len(want))
	return rows, places, c.Err
}

func TestIndexGivesBackItsRows(t *testing.T) {
	for _, n := range []int{1, 2, blockRows, blockRows + 1, MaxRows} {
		want, data := sample(n)
		rows, places, err := readBack(data, want)
		require.NoError(t, err)
		require.True(t, slices.Equal(want, rows))
		require.Len(t, places, n)
		for i, place := range places {
			require.Equal(t, i, place)
		}
	}
}

func TestAnIndexThatIsSearchedOftenKnowsWhatItLacks(t *testing.T) {
	rows, data := sample(MaxRows)
	ix, err := Open(bytes.NewReader(data))
	require.NoError(t, err)
	c := Cursor{Index: ix}
	falseAlarms := func() (n int) {
		for i := range 10_000 {
			if !ix.Lacks(Key, Hash(fmt.Sprint("absent", i))) {
				n++
			}
		}
		return n
	}
	assert.Equal(t, 10_000, falseAlarms())
	for range filterAfter + filterSpread {
		require.Empty(t, c.Find(nil, Key, Hash("absent")))
	}
	assert.Less(t, falseAlarms(), 100)
	assert.False(t, slices.ContainsFunc(rows, func(r Row) bool { return ix.Lacks(Key, Hash(r.Key)) }))
}

func TestFindGivesEveryRowHoweverUnevenTheField(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	members := rand.NewZipf(random, 1.1, 1, 5000)
	var b Builder
	want := map[uint32][]int{}
	for row := range 20_000 {
		member := fmt.Sprint(members.Uint64())
		b.Add(Row{Member: member})
		want[Hash(member)] = append(want[Hash(member)], row)
	}
	ix, err := Open(bytes.NewReader(b.Finish(Source{})))
	require.NoError(t, err)
	c := Cursor{Index: ix}
	for _, hash := range append([]uint32{0, math.MaxUint32}, slices.Sorted(maps.Keys(want))...) {
		require.Equal(t, want[hash], c.Find(nil, Member, hash))
	}
}

func TestRowAfterAndTotals(t *testing.T) {
	rows, data := sample(6)
	ix, err := Open(bytes.NewReader(data))
	require.NoError(t, err)
	c := Cursor{Index: ix}
	assert.Equal(t, []int{0, 1, 1, 6}, []int{c.RowAfter(0), c.RowAfter(rows[0].Position), c.RowAfter(rows[1].Position - 1), c.RowAfter(1 << 50)})
	assert.Equal(t, []Verb{{"v0", 0, -3}, {"v1", 0, 3}, {"v2", 0, -3}}, ix.Verbs)
	assert.Positive(t, ix.Cached())
	ix.Forget()
	assert.Zero(t, ix.Cached())
}

func TestEveryDamagedOrMissingByteIsNoticed(t *testing.T) {
	want, data := sample(20)
	for i := range data {
		flipped := slices.Clone(data)
		flipped[i] ^= 0x10
		for _, damaged := range [][]byte{flipped, data[:i]} {
			_, _, err := readBack(damaged, want)
			require.ErrorIs(t, err, ErrDamaged, "byte %d", i)
		}
	}
}

func FuzzDamageIsNeverAWrongAnswer(f *testing.F) {
	want, data := sample(40)
	f.Add(uint16(50), []byte{0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, at uint16, patch []byte) {
		damaged := slices.Clone(data)
		copy(damaged[int(at)%len(data):], patch)
		if rows, _, err := readBack(damaged, want); err == nil {
			assert.Equal(t, want, rows)
		}
	})
}
