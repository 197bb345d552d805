package journalfs_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

func recordIn(ctx context.Context, j *journalfs.Journal, tx *persist.Tx, list ...journalfs.Activity) error {
	for _, a := range list {
		if _, err := j.In(tx).Record(ctx, a); err != nil {
			return err
		}
	}
	return nil
}

func TestIsCancelled(t *testing.T) {
	f := fresh(t).layered()
	f.cancel("k3")
	for key, want := range map[string]bool{"k3": true, "k4": false} {
		got, err := f.IsCancelled(t.Context(), key)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, err := f.IsCancelled(t.Context(), "unknown")
	assert.ErrorIs(t, err, journalfs.ErrNotFound)
}

func TestATransactionReadsItsOwnEntriesAndTellsObserversAfterTheCommit(t *testing.T) {
	ctx, opts := t.Context(), atNoon()
	var observed []journalfs.Entry
	opts.Observers = []journalfs.Observer{func(_ context.Context, e journalfs.Entry) error {
		observed = append(observed, e)
		return nil
	}}
	f := open(t, t.TempDir(), nil, opts)
	require.NoError(t, f.LiveProjections(ctx, balances()))
	work := func(tx *persist.Tx) {
		_, err := f.In(tx).Find(ctx, "k1")
		require.ErrorIs(t, err, journalfs.ErrNotFound)
		require.NoError(t, recordIn(ctx, f.Journal, tx, activity(1), activity(2), activity(1)))
		other := activity(2)
		other.Quantity++
		require.ErrorIs(t, recordIn(ctx, f.Journal, tx, other), journalfs.ErrIdempotencyConflict)
		require.ErrorIs(t, recordIn(ctx, f.Journal, tx, journalfs.Activity{}), journalfs.ErrInvalidActivity)
		cancellation, err := f.In(tx).Cancel(ctx, "k1")
		require.NoError(t, err)
		assert.Equal(t, int64(3), cancellation.Position)
		found, err := f.In(tx).Find(ctx, "k2")
		require.NoError(t, err)
		assert.Equal(t, int64(2), found.Position)
		cancelled, err := f.In(tx).IsCancelled(ctx, "k1")
		require.NoError(t, err)
		assert.True(t, cancelled)
		assert.Empty(t, f.all())
		assert.Empty(t, observed)
	}
	abandoned := errors.New("abandoned")
	require.ErrorIs(t, f.db.Transact(ctx, func(tx *persist.Tx) error { work(tx); return abandoned }), abandoned)
	require.NoError(t, f.db.Transact(ctx, func(tx *persist.Tx) error { work(tx); return nil }))
	want := model{}.record(activity(1), activity(2)).cancel("k1").entries
	assert.Equal(t, want, observed)
	assert.Equal(t, map[string]string{"user:2": "3"}, f.state("balances"))
	assert.Equal(t, want, f.reopen().all())
}

func TestATransactionRecordsThousands(t *testing.T) {
	f, count := fresh(t).layered(), crashtest.Scale(3000, 70_000)
	require.NoError(t, f.db.Transact(t.Context(), func(tx *persist.Tx) error {
		return recordIn(t.Context(), f.Journal, tx, activities(50, count)...)
	}))
	f = f.reopen()
	entries := f.all()
	require.Equal(t, upTo(int64(count)), positions(entries))
	for i, e := range entries {
		require.Equal(t, activity(i), e.Activity)
	}
	assert.Less(t, len(f.files("recent/*.jsonl")), 64, "they were packed")
}

func TestATransactionRunsAgainAfterAnyChangeToTheJournal(t *testing.T) {
	for name, change := range map[string]func(*fixture) error{
		"record": func(f *fixture) error { return errorOf(f.Record(t.Context(), activity(300))) },
		"pack":   func(f *fixture) error { return f.PackNow(t.Context(), true) },
		"erase":  func(f *fixture) error { return errorOf(f.Erase(t.Context(), "user:3")) },
		"trim":   func(f *fixture) error { return errorOf(f.Trim(t.Context(), journalfs.TrimOptions{Through: 90})) },
	} {
		for _, when := range []string{"between its entries", "before its commit", "after a read"} {
			t.Run(name+" "+when, func(t *testing.T) {
				f, attempts := fresh(t).layered(), 0
				other := open(t, f.dir, nil, atNoon())
				interfere := func(now string) {
					if attempts == 1 && now == when {
						require.NoError(t, change(other))
					}
				}
				require.NoError(t, f.db.Transact(t.Context(), func(tx *persist.Tx) error {
					attempts++
					if _, err := f.In(tx).IsCancelled(t.Context(), "k1"); err != nil {
						return err
					}
					interfere("after a read")
					if err := recordIn(t.Context(), f.Journal, tx, activity(200)); err != nil {
						return err
					}
					interfere("between its entries")
					defer interfere("before its commit")
					return recordIn(t.Context(), f.Journal, tx, activity(300), activity(201))
				}))
				assert.Greater(t, attempts, 1)
				assert.Equal(t, []int64{101, 102, 103}, positions(other.read(journalfs.Filter{After: 100})))
			})
		}
	}
}

func errorOf[T any](_ T, err error) error { return err }

func TestAViewSeesTheJournalAtOneMoment(t *testing.T) {
	f := fresh(t).layered()
	require.NoError(t, f.db.View(t.Context(), func(tx *persist.Tx) error {
		f.cancel("k1")
		f.recordRange(100, 140)
		require.NoError(t, f.PackNow(t.Context(), true))
		cancelled, err := f.In(tx).IsCancelled(t.Context(), "k1")
		require.NoError(t, err)
		assert.False(t, cancelled)
		require.NoError(t, errorOf(f.In(tx).Find(t.Context(), "k99")))
		require.ErrorIs(t, errorOf(f.In(tx).Find(t.Context(), "k100")), journalfs.ErrNotFound)
		require.ErrorIs(t, recordIn(t.Context(), f.Journal, tx, activity(500)), persist.ErrReadOnly)
		return nil
	}))
}

func TestATransactionRefusesASecondHandle(t *testing.T) {
	f := fresh(t).layered()
	second, err := journalfs.Open(f.db, atNoon())
	require.NoError(t, err)
	defer func() { require.NoError(t, second.Close()) }()
	err = f.db.Transact(t.Context(), func(tx *persist.Tx) error {
		require.ErrorIs(t, recordIn(t.Context(), fresh(t).Journal, tx, activity(200)), journalfs.ErrInvalidArgument)
		require.NoError(t, recordIn(t.Context(), f.Journal, tx, activity(200)))
		return recordIn(t.Context(), second, tx, activity(201))
	})
	require.ErrorContains(t, err, "through one Journal only")
	assert.Len(t, f.all(), 100)
}

func TestTransactionsCountEachActivityOnceBesideOtherWriters(t *testing.T) {
	const count = 60
	ctx, first := t.Context(), fresh(t)
	var workers sync.WaitGroup
	for _, f := range []*fixture{first, first, open(t, first.dir, nil, atNoon())} {
		workers.Go(func() {
			for n := range count {
				assert.NoError(t, f.db.Transact(ctx, func(tx *persist.Tx) error {
					got, err := f.In(tx).Record(ctx, activity(n))
					if err != nil || !got.New {
						return err
					}
					return errorOf(tx.Store(ctx, "receipts", got.Key, fmt.Sprint(got.Position), persist.IfAbsent()))
				}))
			}
		})
	}
	workers.Go(func() {
		for n := range count {
			assert.NoError(t, errorOf(first.Record(ctx, byZoe(n))))
			if n%20 == 10 {
				assert.NoError(t, errors.Join(first.PackNow(ctx, true), errorOf(first.Erase(ctx, "user:zoe"))))
			}
		}
	})
	workers.Wait()
	require.NoError(t, errorOf(first.Erase(ctx, "user:zoe")))
	entries := first.all()
	require.Len(t, entries, count)
	for _, e := range entries {
		receipt, err := first.db.Get(ctx, "receipts", e.Key)
		require.NoError(t, err)
		assert.Equal(t, fmt.Sprint(e.Position), string(receipt.Data))
	}
}

func TestRecordWithUnderTheCallersOwnLock(t *testing.T) {
	for _, lostRaces := range []int{0, 3} { // after three, RecordWith locks the manifest
		t.Run(fmt.Sprint(lostRaces), func(t *testing.T) {
			t.Parallel()
			f := overtaken(t, lostRaces, func() {})
			lock, err := f.db.Lock(t.Context(), "points", "ada")
			require.NoError(t, err)
			defer func() { require.NoError(t, lock.Unlock()) }()
			var holding, unaware persist.Batch
			holding.Store("points", "ada", 1, persist.IfAbsent(), persist.Holding(lock))
			got, err := f.RecordWith(t.Context(), activity(1), &holding)
			require.NoError(t, err)
			assert.Equal(t, int64(lostRaces+1), got.Position)

			unaware.Store("points", "ada", 2, persist.IfVersion(got.Writes[0]))
			require.ErrorIs(t, errorOf(f.RecordWith(t.Context(), activity(2), &unaware)), persist.ErrOwnLock)
			assert.Len(t, f.all(), lostRaces+1)
		})
	}
}
