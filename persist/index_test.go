package persist_test

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
)

type order struct {
	Customer string `json:"customer"`
	Day      int    `json:"day"`
	Receipt  string `json:"receipt,omitempty"`
}

func orders(t testing.TB, db *persist.DB) *persist.Table[order] {
	t.Helper()
	table, err := persist.NewTable(db, &persist.TableOptions[order]{Class: "c", Indexes: map[string]persist.Index[order]{
		"customer": {Fields: func(o order) []any { return []any{o.Customer, o.Day} }},
		"receipt":  {Unique: true, Fields: func(o order) []any { return []any{o.Receipt} }},
	}})
	require.NoError(t, err)
	return table
}

func keysOf(t testing.TB, table *persist.Table[order], q persist.IndexQuery) (keys []string) {
	t.Helper()
	for _, row := range collect(t, table.Find(t.Context(), q)) {
		keys = append(keys, row.Key)
	}
	return keys
}

func by(customer string) persist.IndexQuery {
	return persist.IndexQuery{Index: "customer", Equal: []any{customer}}
}

// checkRandomQuery pages through a random range, and compares that with a model.
func checkRandomQuery(t *testing.T, rng *rand.Rand, table *persist.Table[order], model map[string]order) {
	customer, from, to := strconv.Itoa(rng.IntN(2)), rng.IntN(4), 3+rng.IntN(4)
	q := persist.IndexQuery{Index: "customer", Equal: []any{customer}, From: from, To: float64(to), Reverse: rng.IntN(2) == 0, Limit: rng.IntN(2) * rng.IntN(9)}
	want := slices.DeleteFunc(slices.Collect(maps.Keys(model)), func(key string) bool {
		return model[key].Customer != customer || model[key].Day < from || model[key].Day >= to
	})
	slices.SortFunc(want, func(a, b string) int { return cmp.Or(cmp.Compare(model[a].Day, model[b].Day), cmp.Compare(a, b)) })
	if q.Reverse {
		slices.Reverse(want)
	}
	got := []string{}
	for more := true; more; {
		rows := collect(t, table.Find(t.Context(), q))
		for _, row := range rows {
			require.Equal(t, model[row.Key], row.Value)
			got, q.After = append(got, row.Key), row.Cursor
		}
		require.LessOrEqual(t, len(rows), cmp.Or(q.Limit, len(model)))
		more = len(rows) > 0
	}
	require.Equal(t, append([]string{}, want...), got, "%+v", q)
}

func TestAnIndexMatchesAModel(t *testing.T) {
	db, dir := newStore(t)
	ctx, rng, model := t.Context(), rand.New(rand.NewPCG(5, 6)), map[string]order{}
	write := func(w writer, n int) {
		for range n {
			key, o := "k/"+strconv.Itoa(rng.IntN(200)), order{Customer: strconv.Itoa(rng.IntN(2)), Day: rng.IntN(6)}
			_, err := w.Store(ctx, "c", key, o)
			model[key] = o
			if rng.IntN(4) == 0 && err == nil {
				_, err = w.Delete(ctx, "c", key)
				delete(model, key)
			}
			require.NoError(t, err)
		}
	}
	other := open(t, dir)
	require.NoError(t, other.Transact(ctx, func(tx *persist.Tx) error { write(tx, 400); return nil }))
	table := orders(t, db) // the index is added to rows that are there
	for range 5 {
		require.NoError(t, db.View(ctx, func(view *persist.Tx) error {
			then := maps.Clone(model)
			for range 4 {
				write(other, 5)
				checkRandomQuery(t, rng, table, model)
				require.NoError(t, db.Transact(ctx, func(tx *persist.Tx) error {
					for range 3 {
						write(tx, 5)
						checkRandomQuery(t, rng, table.In(tx), model)
					}
					return nil
				}))
				sweep(t, other)
				checkRandomQuery(t, rng, table.In(view), then)
			}
			return nil
		}))
	}
}

func TestAnIndexFollowsEditsExpiryAndPurges(t *testing.T) {
	db, clock, dir := newClockedStore(t, persist.Retention{})
	ctx, table := t.Context(), orders(t, db)
	store := func(key, receipt string, opts ...persist.WriteOption) persist.Version {
		v, err := table.Store(ctx, key, order{"ann", 1, receipt}, append(opts, persist.Ext("json"))...)
		require.NoError(t, err)
		return v
	}
	edited, removed := store("new/edited", ""), store("removed", "")
	store("expires", "secret-1", persist.TTL(time.Hour))
	store("purged", "secret-2")
	assert.Len(t, keysOf(t, table, by("ann")), 4)

	require.NoError(t, os.WriteFile(db.Path(edited), []byte(`{"customer": "bob"}`), 0o600))
	require.NoError(t, os.Remove(db.Path(removed)))
	clock.advance(2 * time.Hour)
	require.NoError(t, db.Purge(ctx, "c", "purged"))
	require.Eventually(t, func() bool { return len(keysOf(t, table, by("bob"))) == 1 && len(keysOf(t, table, by("ann"))) == 0 }, time.Minute, 10*time.Millisecond)
	store("again", "secret-1")
	_, err := table.Delete(ctx, "again")
	require.NoError(t, err)
	sweep(t, db)
	for name, content := range files(t, dir) {
		assert.NotContains(t, name+content, "secret")
	}
}

func TestARowThatCannotBeReadIsReportedAndCanBeReplaced(t *testing.T) {
	db, _ := newStore(t)
	ctx, table := t.Context(), orders(t, db)
	for _, key := range []string{"a", "b"} {
		put(t, db, key, map[string]string{"customer": "ann", "day": "Monday"})
	}
	_, err := table.Store(ctx, "c", order{"ann", 1, "r"})
	require.NoError(t, err)
	outcomes := func(rows func(func(persist.Row[order], error) bool)) (all []string) {
		for row, err := range rows {
			all = append(all, row.Key+":"+strconv.FormatBool(!errors.Is(err, persist.ErrBadRow)))
		}
		return all
	}
	assert.Equal(t, []string{"a:false", "b:false", "c:true"}, outcomes(table.Search(ctx, persist.Query{})))
	assert.Equal(t, []string{"c:true", "a:false", "b:false"}, outcomes(table.Find(ctx, by("ann"))))
	next := by("ann")
	for row, err := range table.Find(ctx, next) {
		require.Equal(t, row.Key == "c", err == nil)
		next.After = row.Cursor
	}
	assert.Equal(t, []string{"a:false", "b:false"}, outcomes(table.Find(ctx, next)))
	assert.ErrorContains(t, firstError(table.Find(ctx, persist.IndexQuery{Index: "receipt", After: next.After})), "in this index")
	_, err = table.LookupBy(ctx, "receipt", "r")
	require.NoError(t, err)
	_, err = table.LookupBy(ctx, "receipt", "other")
	require.ErrorContains(t, err, "cannot be read")
	require.NotErrorIs(t, err, persist.ErrNotFound)

	_, err = table.Store(ctx, "a", order{"ann", 2, "s"})
	require.NoError(t, err)
	_, err = table.Delete(ctx, "b")
	require.NoError(t, err)
	assert.Equal(t, []string{"c", "a"}, keysOf(t, table, by("ann")))
}

func TestDuplicatesThatCamePastTheTableAreReported(t *testing.T) {
	db, _ := newStore(t)
	ctx, table := t.Context(), orders(t, db)
	put(t, db, "a", order{Receipt: "r"})
	put(t, db, "b", order{Receipt: "r"})
	_, err := table.LookupBy(ctx, "receipt", "r")
	require.ErrorIs(t, err, persist.ErrConflict)
	_, err = table.Store(ctx, "a", order{Day: 2, Receipt: "r"})
	require.NoError(t, err, "a row may keep what it has")
	_, err = table.Store(ctx, "c", order{Receipt: "r"})
	require.ErrorIs(t, err, persist.ErrConflict)
}

func TestAQueryThatNoRowCouldMatchIsRefused(t *testing.T) {
	db, _ := newStore(t)
	put(t, db, "a", order{"ann", 1, ""})
	table := orders(t, db)
	for want, q := range map[string]persist.IndexQuery{
		`no index named "typo"`: {Index: "typo"},
		"field 2 of the index is a number, and the query gives text": {Index: "customer", Equal: []any{"ann"}, From: "1"},
		"the query has 3 fields":                                     {Index: "customer", Equal: []any{"ann", 1, 2}},
		"is not the cursor of a row":                                 {Index: "customer", After: "a"},
	} {
		assert.ErrorContains(t, firstError(table.Find(t.Context(), q)), want)
	}
}

func TestOnlyARowInTheRangeMakesATransactionRunAgain(t *testing.T) {
	for customer, want := range map[string]int{"ann": 2, "bob": 1} {
		db, dir := newStore(t)
		ctx, table, other, runs := t.Context(), orders(t, db), open(t, dir), 0
		require.NoError(t, db.Transact(ctx, func(tx *persist.Tx) error {
			runs++
			err := firstError(table.In(tx).Find(ctx, by("ann")))
			if err == nil {
				_, err = tx.Store(ctx, "out", "k", "v")
			}
			if runs == 1 {
				put(t, other, "k", order{Customer: customer})
			}
			return err
		}))
		assert.Equal(t, want, runs, customer)
	}
}

func TestGoroutinesOfOneTableNeverShareAUniqueValue(t *testing.T) {
	db, _ := newStore(t)
	table := orders(t, db)
	var wg sync.WaitGroup
	for range 16 {
		wg.Go(func() {
			for n := range 20 {
				if _, err := table.Store(t.Context(), "", order{Receipt: strconv.Itoa(n)}); err != nil {
					assert.ErrorIs(t, err, persist.ErrConflict)
				}
			}
		})
	}
	wg.Wait()
	assert.Len(t, found(t, db, persist.Query{}), 20)
}

func TestAnOlderProgramKeepsNewerFields(t *testing.T) {
	db, _ := newStore(t)
	ctx, table := t.Context(), orders(t, db)
	for _, ext := range []string{"json", "msgpack"} {
		put(t, db, ext, map[string]any{"customer": "ann", "note": "new"}, persist.Ext(ext))
		_, err := table.Store(ctx, ext, order{Customer: "bob"})
		require.NoError(t, err)
		_, err = table.Update(ctx, ext, func(o order, _ bool) (order, error) { o.Day++; return o, nil })
		require.NoError(t, err)
	}
	tree, err := db.GetTree(ctx, "c", "")
	require.NoError(t, err)
	want := map[string]any{"customer": "bob", "day": int64(1), "note": "new"}
	assert.Equal(t, map[string]any{"json": want, "msgpack": want}, tree)
}

func TestATableUpgradesOldRows(t *testing.T) {
	db, _ := newStore(t)
	ctx := t.Context()
	put(t, db, "k", map[string]string{"buyer": "ANN", "receipt": "r"})
	table, err := persist.NewTable(db, &persist.TableOptions[order]{
		Class: "c", Index: func(o order) string { return o.Customer },
		Upgrade: func(stored persist.Object) (order, bool, error) {
			type Order = order
			var old struct {
				Order
				Buyer string `json:"buyer"`
			}
			err := stored.Decode(&old)
			old.Customer = strings.ToLower(old.Buyer)
			return old.Order, old.Buyer != "", err
		},
	})
	require.NoError(t, err)
	row, err := table.Lookup(ctx, "ann")
	require.NoError(t, err)
	_, err = table.Update(ctx, row.Key, func(o order, _ bool) (order, error) { o.Day = 3; return o, nil })
	require.NoError(t, err)
	tree, err := db.GetTree(ctx, "c", "")
	require.NoError(t, err)
	assert.Equal(t, map[string]any{"customer": "ann", "day": int64(3), "receipt": "r"}, tree["k"])
}

func TestALookupFindsANameThatKeepsMoving(t *testing.T) {
	db, _ := newStore(t)
	ctx, stop := context.WithCancel(t.Context())
	table := orders(t, db)
	put(t, db, "0", order{Receipt: "r"})
	var mover sync.WaitGroup
	mover.Go(func() {
		defer stop()
		for n := range 200 {
			_, err := db.Rename(ctx, "c", strconv.Itoa(n*7%200), strconv.Itoa((n+1)*7%200))
			assert.NoError(t, err)
		}
	})
	for ctx.Err() == nil {
		if _, err := table.LookupBy(ctx, "receipt", "r"); !errors.Is(err, context.Canceled) && !assert.NoError(t, err) {
			break
		}
	}
	mover.Wait()
}

func TestAFieldWhoseTypeHasChangedDoesNotCostTheNewerFields(t *testing.T) {
	db, _ := newStore(t)
	put(t, db, "k", map[string]string{"day": "Monday", "note": "new"}, persist.Ext("json"))
	_, err := orders(t, db).Store(t.Context(), "k", order{Customer: "ann", Day: 1})
	require.NoError(t, err)
	assert.JSONEq(t, `{"customer": "ann", "day": 1, "note": "new"}`, text(t, db, "k"))
}
