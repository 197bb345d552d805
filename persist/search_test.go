package persist_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
)

// threeClasses returns a store whose classes a, c and e each hold the keys 1, 2/x and 3.
func threeClasses(t *testing.T) *persist.DB {
	t.Helper()
	db, _ := newStore(t)
	var b persist.Batch
	for _, class := range []string{"a", "c", "e"} {
		for _, key := range []string{"1", "2/x", "3"} {
			b.Store(class, key, "")
		}
	}
	_, err := db.Commit(t.Context(), &b)
	require.NoError(t, err)
	return db
}

func TestPagesAcrossClassesAddUpToTheWhole(t *testing.T) {
	db := threeClasses(t)
	for _, reverse := range []bool{false, true} {
		whole := collect(t, db.Search(t.Context(), persist.Query{Reverse: reverse}))
		require.Len(t, whole, 9)
		for limit := 1; limit <= 4; limit++ {
			q := persist.Query{Reverse: reverse, Limit: limit}
			for want := range slices.Chunk(whole, limit) {
				require.Equal(t, want, collect(t, db.Search(t.Context(), q)), "%+v", q)
				last := want[len(want)-1]
				q.AfterClass, q.After = last.Class, last.Key
			}
			assert.Empty(t, found(t, db, q))
		}
	}
}

func TestBoundsAcrossClasses(t *testing.T) {
	db := threeClasses(t)
	for q, want := range map[persist.Query][]string{
		{After: "2/x"}:                               {"a:3", "c:3", "e:3"},
		{Before: "2/x"}:                              {"a:1", "c:1", "e:1"},
		{AfterClass: "e"}:                            {"e:1", "e:2/x", "e:3"},
		{AfterClass: "d", After: "3"}:                {"e:1", "e:2/x", "e:3"},
		{AfterClass: "b", After: "1", Reverse: true}: {"a:3", "a:2/x", "a:1"},
		{AfterClass: "c", After: "1", Before: "3"}:   {"c:2/x", "e:1", "e:2/x"},
		{AfterClass: "c", After: "1", Class: "a"}:    nil,
	} {
		var got []string
		for _, v := range collect(t, db.Search(t.Context(), q)) {
			got = append(got, v.Class+":"+v.Key)
		}
		assert.Equal(t, want, got, "%+v", q)
	}
}
