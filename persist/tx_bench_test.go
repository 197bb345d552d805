package persist_test

import (
	"errors"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
)

func BenchmarkTransact(b *testing.B) {
	for name, c := range map[string]struct{ goroutines, keys int }{"one": {1, 1}, "distinct": {32, 1 << 20}, "hot": {32, 1}} {
		b.Run(name, func(b *testing.B) {
			db := open(b, b.TempDir(), persist.Options{})
			var started atomic.Int64
			transact := func(n int) {
				require.NoError(b, db.Transact(b.Context(), func(tx *persist.Tx) (err error) {
					for _, class := range []string{"a", "b"} {
						if _, err := tx.Get(b.Context(), class, strconv.Itoa(n%c.keys)); err != nil && !errors.Is(err, persist.ErrNotFound) {
							return err
						}
						_, err = tx.Store(b.Context(), class, strconv.Itoa(n%c.keys), "value")
					}
					return err
				}))
			}
			if c.goroutines == 1 {
				for b.Loop() {
					transact(0)
				}
				return
			}
			b.SetParallelism(c.goroutines)
			b.RunParallel(func(pb *testing.PB) {
				for n := int(started.Add(1)); pb.Next(); {
					transact(n)
				}
			})
		})
	}
}

func BenchmarkView(b *testing.B) {
	db := open(b, b.TempDir(), persist.Options{})
	put(b, db, "k", "v")
	for b.Loop() {
		require.NoError(b, db.View(b.Context(), func(tx *persist.Tx) error {
			_, err := tx.Get(b.Context(), "c", "k")
			return err
		}))
	}
}

func BenchmarkIndex(b *testing.B) {
	const rows = 100_000
	db := open(b, b.TempDir(), persist.Options{})
	var batch persist.Batch
	for i := range rows {
		batch.Store("c", strconv.Itoa(i), order{strconv.Itoa(i % (rows / 20)), i, "r" + strconv.Itoa(i)})
	}
	_, err := db.Commit(b.Context(), &batch)
	require.NoError(b, err)
	table := orders(b, db)
	find := func(b *testing.B, table *persist.Table[order], n int) {
		found := 0
		for _, err := range table.Find(b.Context(), by(strconv.Itoa(n*7%(rows/20)))) {
			if err == nil {
				found++
			}
		}
		require.Equal(b, 20, found)
	}
	b.Run("build", func(b *testing.B) {
		for b.Loop() {
			find(b, orders(b, db), 0)
		}
	})
	for n := range rows / 20 {
		find(b, table, n)
	}
	b.Run("twenty", func(b *testing.B) {
		for n := 0; b.Loop(); n++ {
			find(b, table, n)
		}
	})
	var receipts atomic.Int64
	b.Run("insert", func(b *testing.B) {
		b.SetParallelism(32)
		b.RunParallel(func(pb *testing.PB) {
			for pb.Next() {
				_, err := table.Store(b.Context(), "", order{Receipt: strconv.FormatInt(receipts.Add(1), 10)})
				require.NoError(b, err)
			}
		})
	})
}
