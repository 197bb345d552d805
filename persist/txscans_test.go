package persist_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
)

var errRollBack = errors.New("roll back")

func storeDays(t testing.TB, table *persist.Table[order], days int) {
	t.Helper()
	for day := range days {
		_, err := table.Store(t.Context(), fmt.Sprintf("%05d", day), order{Customer: "ann", Day: day})
		require.NoError(t, err)
	}
}

func TestALoopThatMovesItsRowsAheadMeetsEachOnce(t *testing.T) {
	db, _ := newStore(t)
	ctx, table := t.Context(), orders(t, db)
	require.NoError(t, db.Transact(ctx, func(tx *persist.Tx) error {
		storeDays(t, table.In(tx), 100)
		return nil
	}))
	require.ErrorIs(t, db.Transact(ctx, func(tx *persist.Tx) error {
		var days []int
		for row, err := range table.In(tx).Find(ctx, by("ann")) {
			require.NoError(t, err)
			days = append(days, row.Value.Day)
			row.Value.Day += 1000
			_, err = table.In(tx).Store(ctx, row.Key, row.Value)
			require.NoError(t, err)
			require.LessOrEqual(t, len(days), 100)
		}
		assert.Len(t, days, 100)
		assert.True(t, slices.IsSorted(days))
		return errRollBack
	}), errRollBack)
}

func TestALoopOverAnIndexSeesWhatItHasWrittenAhead(t *testing.T) {
	db, _ := newStore(t)
	ctx, table := t.Context(), orders(t, db)
	storeDays(t, table, 3)
	require.NoError(t, db.Transact(ctx, func(tx *persist.Tx) error {
		var keys []string
		for row, err := range table.In(tx).Find(ctx, by("ann")) {
			require.NoError(t, err)
			keys = append(keys, row.Key)
			if len(keys) == 1 {
				_, err = table.In(tx).Store(ctx, "00001", order{Customer: "ann", Day: 9})
				require.NoError(t, err)
			}
		}
		assert.Equal(t, []string{"00000", "00002", "00001"}, keys)
		return nil
	}))
}

func TestARowThatMakesAFunctionPanicCanBeReplaced(t *testing.T) {
	db, _ := newStore(t)
	ctx := t.Context()
	table, err := persist.NewTable(db, &persist.TableOptions[*order]{
		Class: "c",
		Index: func(o *order) string { return o.Receipt },
		Upgrade: func(stored persist.Object) (*order, bool, error) {
			return nil, stored.Data[0] == '[', nil
		},
	})
	require.NoError(t, err)
	for key, odd := range map[string]any{"null": json.RawMessage("null"), "empty": ""} {
		put(t, db, key, odd)
		_, err = table.Lookup(ctx, key)
		require.ErrorContains(t, err, "panicked")
		_, err = table.Store(ctx, key, &order{Receipt: key})
		require.NoError(t, err)
		_, err = table.Lookup(ctx, key)
		require.NoError(t, err)
	}
}

func TestAViewFindsRowsThatHaveExpiredSinceItBegan(t *testing.T) {
	for _, r := range []persist.Retention{{}, {All: true}} {
		db, clock, _ := newClockedStore(t, r)
		table := orders(t, db)
		put(t, db, "k", order{Customer: "ann"}, persist.TTL(time.Hour))
		require.Equal(t, []string{"k"}, keysOf(t, table, by("ann")))
		require.NoError(t, db.View(t.Context(), func(tx *persist.Tx) error {
			clock.advance(2 * time.Hour)
			sweep(t, db)
			assert.Empty(t, keysOf(t, table, by("ann")))
			assert.Equal(t, []string{"k"}, keysOf(t, table.In(tx), by("ann")))
			return nil
		}))
	}
}

func TestAnAttemptNeverSeesAKeyTogetherWithWhatFollowedItsExpiry(t *testing.T) {
	for _, readFirst := range []bool{true, false} {
		db, clock, _ := newClockedStore(t, persist.Retention{})
		ctx, table := t.Context(), orders(t, db)
		put(t, db, "old", order{Receipt: "r"}, persist.TTL(time.Hour))
		var holder persist.Row[order]
		runs := 0
		require.NoError(t, db.Transact(ctx, func(tx *persist.Tx) (err error) {
			if readFirst {
				_, _ = tx.Get(ctx, "c", "old")
			}
			runs++
			if runs == 1 {
				clock.advance(2 * time.Hour)
				_, err = table.Store(ctx, "new", order{Receipt: "r"})
				require.NoError(t, err)
			}
			holder, err = table.In(tx).LookupBy(ctx, "receipt", "r")
			return err
		}))
		assert.Equal(t, "new", holder.Key)
	}
}

func TestALeaseRevivesNoKeyThatAnotherWriteTookForExpired(t *testing.T) {
	db, clock, _ := newClockedStore(t, persist.Retention{})
	ctx, table := t.Context(), orders(t, db)
	put(t, db, "old", order{Receipt: "r"}, persist.TTL(time.Hour))
	runs := 0
	require.NoError(t, db.Transact(ctx, func(tx *persist.Tx) error {
		row, err := table.In(tx).Get(ctx, "old")
		if errors.Is(err, persist.ErrNotFound) {
			return nil
		}
		runs++
		if runs <= 3 {
			put(t, db, "old", row.Value, persist.TTL(time.Hour))
		} else {
			clock.advance(2 * time.Hour)
			stored := make(chan error)
			go func() {
				_, err := table.Store(ctx, "new", order{Receipt: "r"})
				stored <- err
			}()
			require.NoError(t, <-stored)
		}
		_, err = table.In(tx).Store(ctx, "old", row.Value)
		return err
	}))
	assert.Equal(t, []string{"new"}, keysOf(t, table, persist.IndexQuery{Index: "receipt"}))
}

// BenchmarkLargeTransaction makes many searches in one attempt. The time for each must not grow with their number.
func BenchmarkLargeTransaction(b *testing.B) {
	for _, count := range []int{2000, 8000} {
		for name, step := range map[string]func(tx *persist.Tx, table *persist.Table[order], i int) error{
			"unique": func(_ *persist.Tx, table *persist.Table[order], i int) error {
				_, err := table.Store(b.Context(), "", order{Receipt: fmt.Sprint("own", i)})
				return err
			},
			"last": func(_ *persist.Tx, table *persist.Table[order], i int) error {
				keysOf(b, table, persist.IndexQuery{Index: "customer", Equal: []any{"ann"}, Reverse: true, Limit: 1})
				_, err := table.Store(b.Context(), "", order{Customer: "ann", Day: i})
				return err
			},
			"search": func(tx *persist.Tx, _ *persist.Table[order], i int) error {
				return firstError(tx.Search(b.Context(), persist.Query{Class: "c", Prefix: fmt.Sprint("own", i)}))
			},
		} {
			b.Run(fmt.Sprint(name, count), func(b *testing.B) {
				db := open(b, b.TempDir(), persist.Options{})
				table := orders(b, db)
				var others persist.Batch
				for i := range count {
					others.Store("c", fmt.Sprint(i), order{Receipt: fmt.Sprint("other", i)})
				}
				for b.Loop() {
					require.ErrorIs(b, db.Transact(b.Context(), func(tx *persist.Tx) error {
						for i := range count {
							require.NoError(b, step(tx, table.In(tx), i))
						}
						b.StopTimer()
						_, err := db.Commit(b.Context(), &others)
						require.NoError(b, err)
						b.StartTimer()
						require.NoError(b, step(tx, table.In(tx), count))
						return errRollBack
					}), errRollBack)
				}
				b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*count), "µs/step")
			})
		}
	}
}

func TestAnIndexHasARowThatTheClockBringsBack(t *testing.T) {
	db, clock, _ := newClockedStore(t, persist.Retention{})
	ctx, table := t.Context(), orders(t, db)
	put(t, db, "k", order{Customer: "ann"}, persist.TTL(time.Second))
	require.Equal(t, []string{"k"}, keysOf(t, table, by("ann")))
	lock, err := db.Lock(ctx, "c", "k") // so GC logs the expiry, and leaves the file
	require.NoError(t, err)
	clock.advance(2 * time.Second)
	_, _ = db.GC(ctx)
	require.NoError(t, lock.Unlock())
	require.Empty(t, keysOf(t, table, by("ann")))
	clock.advance(-2 * time.Second)
	_, err = table.Get(ctx, "k")
	require.NoError(t, err)
	assert.Equal(t, []string{"k"}, keysOf(t, table, by("ann")))
}

func TestCommitCallbacksShareOneListOfVersions(t *testing.T) {
	db, _ := newStore(t)
	var lists [][]persist.Version
	require.NoError(t, db.Transact(t.Context(), func(tx *persist.Tx) error {
		for range 2 {
			tx.OnCommit(func(written []persist.Version) error {
				lists = append(lists, written)
				return nil
			})
		}
		_, err := tx.Store(t.Context(), "c", "k", "v")
		return err
	}))
	assert.Same(t, &lists[0][0], &lists[1][0], "or a callback for each write would cost their square")
}
