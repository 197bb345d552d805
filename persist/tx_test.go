package persist_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/lockfile"
	"github.com/fsjournal/fsjournal/persist"
)

// contents returns "key=value" for each key that a transaction finds.
func contents(ctx context.Context, tx *persist.Tx, q persist.Query) (all []string, err error) {
	for v, err := range tx.Search(ctx, q) {
		var o persist.Object
		if err == nil {
			o, err = tx.Get(ctx, v.Class, v.Key)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, v.Key+"="+o.String())
	}
	return all, nil
}

// randomQuery returns a query of the class "c", and what it finds in a model of that class.
func randomQuery(rng *rand.Rand, model map[string]string) (q persist.Query, want []string) {
	maybeKey := func() string { return []string{"", randomKey(rng)}[rng.IntN(2)] }
	q = persist.Query{Class: "c", Prefix: []string{"", "a", "a/", "b/1"}[rng.IntN(4)], After: maybeKey(), Before: maybeKey(), Reverse: rng.IntN(2) == 0, Limit: rng.IntN(2) * rng.IntN(12)}
	keys := slices.Sorted(maps.Keys(model))
	precedes := func(a, b string) bool { return a == "" || b == "" || a != b && (a < b) != q.Reverse }
	if q.Reverse {
		slices.Reverse(keys)
	}
	for _, key := range keys {
		if strings.HasPrefix(key, q.Prefix) && precedes(q.After, key) && precedes(key, q.Before) && (q.Limit == 0 || len(want) < q.Limit) {
			want = append(want, key+"="+model[key])
		}
	}
	return q, want
}

func randomKey(rng *rand.Rand) string {
	return []string{"a", "a/", "b/", "a/x/"}[rng.IntN(4)] + strconv.Itoa(rng.IntN(14))
}

// writer is what a DB and a Tx have in common.
type writer interface {
	Store(ctx context.Context, class, key string, value any, opts ...persist.WriteOption) (persist.Version, error)
	Delete(ctx context.Context, class, key string, opts ...persist.WriteOption) (persist.Version, error)
	Rename(ctx context.Context, class, from, to string, opts ...persist.WriteOption) (persist.Version, error)
}

func randomWrite(t *testing.T, rng *rand.Rand, w writer, model map[string]string) {
	key, to, value := randomKey(rng), randomKey(rng), strconv.Itoa(rng.Int())
	_, exists := model[key]
	_, taken := model[to]
	var err, want error
	switch rng.IntN(5) {
	case 0:
		_, err = w.Delete(t.Context(), "c", key)
	case 1:
		_, err = w.Rename(t.Context(), "c", key, to)
		if exists && taken {
			require.ErrorIs(t, err, persist.ErrConflict)
			return
		} else if exists {
			model[to] = model[key]
		}
	default:
		_, err = w.Store(t.Context(), "c", key, strings.NewReader(value))
		require.NoError(t, err)
		model[key] = value
		return
	}
	if !exists {
		want = persist.ErrNotFound
	}
	require.ErrorIs(t, err, want)
	delete(model, key)
}

func TestATransactionReadsItsOwnWrites(t *testing.T) {
	db, _ := newStore(t)
	ctx, rng, stored := t.Context(), rand.New(rand.NewPCG(1, 2)), map[string]string{}
	giveUp := errors.New("give up")
	for round := range 30 {
		model := maps.Clone(stored)
		outcome := []error{nil, nil, giveUp}[round%3]
		require.ErrorIs(t, db.Transact(ctx, func(tx *persist.Tx) error {
			for range 20 {
				randomWrite(t, rng, tx, model)
				q, want := randomQuery(rng, model)
				got, err := contents(ctx, tx, q)
				require.NoError(t, err)
				require.Equal(t, want, got, "%+v", q)
			}
			return outcome
		}), outcome)
		if outcome == nil {
			stored = model
		}
		objects, err := db.FetchPrefix(ctx, "c", "")
		require.NoError(t, err)
		got := map[string]string{}
		for _, o := range objects {
			got[o.Key] = o.String()
		}
		require.Equal(t, stored, got)
	}
}

func TestAViewSeesOneMomentWhileGCRuns(t *testing.T) {
	for name, opts := range map[string]persist.Options{"writable": {NoGC: true}, "read-only": {ReadOnly: true}} {
		t.Run(name, func(t *testing.T) {
			ctx, rng, model, dir := t.Context(), rand.New(rand.NewPCG(3, 4)), map[string]string{}, t.TempDir()
			// Each writer comes and goes, as commands do, so the viewer also misses log records.
			write := func(n int) {
				db := open(t, dir)
				for range n {
					randomWrite(t, rng, db, model)
				}
				sweep(t, db)
				require.NoError(t, db.Close())
			}
			write(60)
			viewer, then := open(t, dir, opts), maps.Clone(model)
			require.NoError(t, viewer.View(ctx, func(tx *persist.Tx) error {
				for round := range 6 {
					for range 1 + round%3*2 {
						write(5)
					}
					for range 10 {
						q, want := randomQuery(rng, then)
						got, err := contents(ctx, tx, q)
						require.NoError(t, err)
						require.Equal(t, want, got, "%+v", q)
					}
				}
				_, err := tx.Store(ctx, "c", "k", "v")
				assert.ErrorIs(t, err, persist.ErrReadOnly)
				return nil
			}))
			write(0)
			left := files(t, dir)
			maps.DeleteFunc(left, func(name, _ string) bool { return strings.HasSuffix(name, ".lock") })
			assert.Len(t, left, len(model))
		})
	}
}

func TestOverlappingViewsDoNotStopGC(t *testing.T) {
	db, dir := newStore(t)
	var versions []persist.Version
	var older *lockfile.Lock
	for round := range 6 {
		// This is what a view holds, which picks the file by the time of day.
		view, err := lockfile.TryExisting(filepath.Join(dir, ".fsjournal", "view."+strconv.Itoa(round%2)+".lock"), lockfile.Shared)
		require.NoError(t, err)
		versions = append(versions, put(t, db, "k", "v"))
		sweep(t, db)
		for _, needed := range versions[max(0, round-2):] {
			assert.FileExists(t, db.Path(needed))
		}
		if older != nil {
			require.NoError(t, older.Release())
		}
		older = view
		sweep(t, db)
	}
	require.NoError(t, older.Release())
	assert.NoFileExists(t, db.Path(versions[0]))
	assert.NoFileExists(t, db.Path(versions[1]))
}

func TestAViewKeepsWhatHasExpiredSinceItBegan(t *testing.T) {
	db, clock, _ := newClockedStore(t, persist.Retention{})
	put(t, db, "k", "v", persist.TTL(time.Hour))
	require.NoError(t, db.View(t.Context(), func(tx *persist.Tx) error {
		clock.advance(2 * time.Hour)
		sweep(t, db)
		got, err := contents(t.Context(), tx, persist.Query{})
		assert.Equal(t, []string{"k=v"}, got)
		return err
	}))
}

func TestAPurgeWaitsForAView(t *testing.T) {
	db, _ := newStore(t)
	put(t, db, "k", "v")
	require.NoError(t, db.View(t.Context(), func(tx *persist.Tx) error {
		soon, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		purged := make(chan error)
		go func() { purged <- db.Purge(soon, "c", "k") }()
		require.ErrorIs(t, <-purged, context.DeadlineExceeded)
		require.ErrorContains(t, db.Purge(t.Context(), "c", "k"), "the purge was called inside one")
		_, err := tx.Get(t.Context(), "c", "k")
		return err
	}))
	require.NoError(t, db.Purge(t.Context(), "c", "k"))
}

func TestWhatMakesATransactionRunAgain(t *testing.T) {
	get := func(key string) func(context.Context, *persist.Tx) error {
		return func(ctx context.Context, tx *persist.Tx) error {
			if _, err := tx.Get(ctx, "c", key); !errors.Is(err, persist.ErrNotFound) {
				return err
			}
			return nil
		}
	}
	search := func(q persist.Query) func(context.Context, *persist.Tx) error {
		return func(ctx context.Context, tx *persist.Tx) error { return firstError(tx.Search(ctx, q)) }
	}
	for name, c := range map[string]struct {
		read       func(context.Context, *persist.Tx) error
		class, key string
		again      bool
	}{
		"a key that it read":     {get("b"), "c", "b", true},
		"a key that was absent":  {get("x"), "c", "x", true},
		"another key":            {get("b"), "c", "d", false},
		"a phantom":              {search(persist.Query{Class: "c", Prefix: "x/"}), "c", "x/y/z", true},
		"another prefix":         {search(persist.Query{Class: "c", Prefix: "x/"}), "c", "y", false},
		"a key within the limit": {search(persist.Query{Class: "c", Limit: 1}), "c", "a", true},
		"a key past the limit":   {search(persist.Query{Class: "c", Limit: 1}), "c", "c", false},
		"a key past Before":      {search(persist.Query{Class: "c", Before: "c"}), "c", "c", false},
		"a key in reverse":       {search(persist.Query{Class: "c", Reverse: true, Limit: 1}), "c", "e", true},
		"a key that is filtered": {search(persist.Query{Class: "c", Contains: "q"}), "c", "e", false},
		"a new class":            {search(persist.Query{}), "new", "k", true},
	} {
		t.Run(name, func(t *testing.T) {
			db, dir := newStore(t)
			put(t, db, "b", "v")
			put(t, db, "d", "v")
			ctx, other, runs := t.Context(), open(t, dir), 0
			require.NoError(t, db.Transact(ctx, func(tx *persist.Tx) error {
				runs++
				err := c.read(ctx, tx)
				if err == nil {
					_, err = tx.Store(ctx, "out", "k", "v")
				}
				if runs == 1 && err == nil {
					_, err = other.Store(ctx, c.class, c.key, "new")
				}
				return err
			}))
			assert.Equal(t, c.again, runs == 2)
		})
	}
}

func TestAnEditOrAnExpiryMakesATransactionRunAgain(t *testing.T) {
	db, clock, _ := newClockedStore(t, persist.Retention{})
	v := put(t, db, "k", "old", persist.TTL(time.Hour))
	ctx := t.Context()
	var seen [][]string
	require.NoError(t, db.Transact(ctx, func(tx *persist.Tx) error {
		got, err := contents(ctx, tx, persist.Query{Class: "c"})
		require.NoError(t, err)
		seen = append(seen, got)
		_, err = tx.Store(ctx, "out", "k", "v")
		if len(seen) == 1 {
			require.NoError(t, os.WriteFile(db.Path(v), []byte("edited"), 0o600))
		} else {
			clock.advance(time.Hour)
		}
		return err
	}))
	assert.Equal(t, [][]string{{"k=old"}, {"k=edited"}, nil}, seen)
}

func TestAnAttemptNeverSeesTwoMoments(t *testing.T) {
	db, _ := newStore(t)
	ctx := t.Context()
	put(t, db, "a", "1")
	put(t, db, "b", "1")
	var seen []string
	require.NoError(t, db.Transact(ctx, func(tx *persist.Tx) error {
		a, _ := tx.Get(ctx, "c", "a")
		if a.String() == "1" {
			put(t, db, "a", "2")
			put(t, db, "b", "2")
		}
		b, _ := tx.Get(ctx, "c", "b") // a function that ignores errors runs again too
		seen = append(seen, a.String()+b.String())
		return nil
	}))
	assert.Equal(t, []string{"1", "22"}, seen)
}

func TestConditionsInATransactionAreJudgedAtOnce(t *testing.T) {
	db, _ := newStore(t)
	ctx, first := t.Context(), put(t, db, "k", "1")
	var committed []persist.Version
	var kept *persist.Tx
	require.NoError(t, db.Transact(ctx, func(tx *persist.Tx) error {
		kept = tx
		tx.OnCommit(func(written []persist.Version) error {
			committed = written
			return nil
		})
		var b persist.Batch
		b.Store("c", "lost", "v")
		b.Delete("c", "k")
		b.Check("c", "k", persist.IfVersion(first))
		require.ErrorIs(t, tx.Apply(ctx, &b), persist.ErrConflict)
		own, err := tx.Store(ctx, "c", "k", "2", persist.IfVersion(first))
		require.NoError(t, err)
		for _, stale := range []persist.Version{first, {}} {
			_, err = tx.Store(ctx, "c", "k", "3", persist.IfVersion(stale))
			require.ErrorIs(t, err, persist.ErrConflict)
		}
		_, err = tx.Store(ctx, "c", "k", "4", persist.IfVersion(own))
		return err
	}))
	assert.Equal(t, []string{"k"}, found(t, db, persist.Query{}))
	assert.Equal(t, "4", text(t, db, "k"))
	assert.Equal(t, collect(t, db.Search(ctx, persist.Query{})), committed)
	_, err := kept.Get(ctx, "c", "k")
	assert.ErrorContains(t, err, "after its function has returned")
}

func TestAFailureAfterTheCommitSaysSo(t *testing.T) {
	db, _ := newStore(t)
	err := db.Transact(t.Context(), func(tx *persist.Tx) error {
		tx.OnCommit(func([]persist.Version) error { return io.ErrClosedPipe })
		_, err := tx.Store(t.Context(), "c", "k", "v")
		return err
	})
	require.ErrorIs(t, err, persist.ErrCommitted)
	require.ErrorIs(t, err, io.ErrClosedPipe)
	assert.Equal(t, "v", text(t, db, "k"))
}

func TestAReaderIsStoredWholeByASecondAttempt(t *testing.T) {
	db, _ := newStore(t)
	ctx := t.Context()
	store := func(r io.Reader) error {
		runs := 0
		return db.Transact(ctx, func(tx *persist.Tx) error {
			runs++
			_, _ = tx.Get(ctx, "c", "read")
			_, err := tx.Store(ctx, "c", "k", r)
			if err == nil {
				_, err = tx.Get(ctx, "c", "k")
			}
			if runs == 1 {
				put(t, db, "read", "v")
			}
			return err
		})
	}
	require.NoError(t, store(strings.NewReader("whole")))
	require.ErrorContains(t, store(bytes.NewBufferString("spent")), "cannot seek")
	assert.Equal(t, "whole", text(t, db, "k"))
}

func TestASlowTransactionDoesNotStarve(t *testing.T) {
	db, dir := newStore(t)
	ctx, stop := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	other := open(t, dir)
	for i, write := range []func(key string){
		func(key string) { _, _ = db.Store(ctx, "c", key, "v") },
		func(key string) { _, _ = other.Store(ctx, "c", key, "v", persist.IfAbsent()) },
		func(key string) {
			_, _ = other.Update(ctx, "c", "hot", func(persist.Object) (any, error) { return key, nil })
		},
	} {
		writers.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				write(strconv.Itoa(n%50*3 + i))
			}
		})
	}
	defer writers.Wait()
	defer stop()
	for range 2 {
		require.NoError(t, db.Transact(ctx, func(tx *persist.Tx) error {
			all, err := contents(ctx, tx, persist.Query{Class: "c"})
			time.Sleep(20 * time.Millisecond)
			if err == nil {
				_, err = tx.Store(ctx, "c", "hot", len(all))
			}
			return err
		}))
	}
}

func TestAFunctionThatOutdatesItselfFails(t *testing.T) {
	db, _ := newStore(t)
	err := db.Transact(t.Context(), func(tx *persist.Tx) error {
		_, _ = tx.Get(t.Context(), "c", "k")
		put(t, db, "k", "v")
		_, err := tx.Store(t.Context(), "c", "other", "v")
		return err
	})
	assert.ErrorIs(t, err, persist.ErrConflict)
}

func TestTransactionsKeepATotal(t *testing.T) {
	first, dir := newStore(t)
	ctx, handles := t.Context(), []*persist.DB{first, open(t, dir)}
	add := func(tx *persist.Tx, key string, amount int) error {
		var n int
		o, err := tx.Get(ctx, "c", key)
		if err == nil {
			err = o.Decode(&n)
		}
		if err == nil || errors.Is(err, persist.ErrNotFound) {
			_, err = tx.Store(ctx, "c", key, n+amount, persist.Ext("json"))
		}
		return err
	}
	var wg sync.WaitGroup
	for i := range 16 {
		wg.Go(func() {
			for range 10 {
				assert.NoError(t, handles[i%2].Transact(ctx, func(tx *persist.Tx) error {
					return errors.Join(add(tx, "all", 1), add(tx, strconv.Itoa(i%4), 1))
				}))
			}
		})
	}
	wg.Wait()
	assert.Equal(t, []string{"160", "40"}, []string{strings.TrimSpace(text(t, first, "all")), strings.TrimSpace(text(t, first, "3"))})
}

func TestAWriteUnderTheCallersOwnLockDoesNotHang(t *testing.T) {
	t.Parallel()
	db, _ := newStore(t)
	ctx := t.Context()
	a, err := db.Lock(ctx, "a", "k")
	require.NoError(t, err)
	b, err := db.Lock(ctx, "b", "k")
	require.NoError(t, err)
	both := func(opts ...persist.WriteOption) error {
		var batch persist.Batch
		batch.Store("a", "k", "v", persist.IfAbsent())
		batch.Store("b", "k", "v", append(opts, persist.IfAbsent())...)
		_, err := a.Commit(ctx, &batch)
		return err
	}
	require.ErrorIs(t, both(), persist.ErrOwnLock)
	require.NoError(t, both(persist.Holding(b)))
	rewrite := func(opts ...persist.WriteOption) error {
		return db.Transact(ctx, func(tx *persist.Tx) error {
			o, err := tx.Get(ctx, "a", "k")
			if err == nil {
				_, err = tx.Store(ctx, "a", "k", o, opts...)
			}
			return err
		})
	}
	require.ErrorIs(t, rewrite(), persist.ErrOwnLock)
	require.NoError(t, rewrite(persist.Holding(a)))
}
