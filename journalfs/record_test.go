package journalfs_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

type change = func(*journalfs.Activity)

func changed(c change) journalfs.Activity {
	a := activity(1)
	c(&a)
	return a
}

func TestBrokenRuleNamesItsPart(t *testing.T) {
	f := fresh(t)
	many := journalfs.Context{}
	for i := range 17 {
		many[fmt.Sprint("n", i)] = i
	}
	long := strings.Repeat("a", 256)
	bad := map[string][]change{}
	add := func(part string, c change) { bad[part] = append(bad[part], c) }
	for _, key := range []string{"", "a b", "a\u00a0b", "a\x7f", "\xff", long} {
		add("idempotency_key", func(a *journalfs.Activity) { a.Key = key })
	}
	for _, ref := range []string{"44", "user:", ":1", "User:1", "1a:1", long[:65] + ":1", "a:" + long, "a:\xff"} {
		add("member", func(a *journalfs.Activity) { a.Member = ref })
		add("object", func(a *journalfs.Activity) { a.Object = ref })
	}
	for _, verb := range []string{"", "a.", "a..b", "a.1", "A", "a-b", "a.*", long[:129]} {
		add("verb", func(a *journalfs.Activity) { a.Verb = verb })
	}
	for _, quantity := range []int64{0, -1, 1e9 + 1} {
		add("quantity", func(a *journalfs.Activity) { a.Quantity = quantity })
	}
	for _, c := range []journalfs.Context{many, {"A": 1}, {long[:65]: 1}, {"a": 1.0}, {"a": nil}, {"a": long[:101]}, {"a": "\xff"}, {"a": uint64(math.MaxUint64)}} {
		add("context", func(a *journalfs.Activity) { a.Context = c })
	}
	for _, at := range []time.Time{time.Unix(-1, 0), noon.AddDate(8000, 0, 0), noon.Add(-30*24*time.Hour - time.Second), noon.Add(5*time.Minute + time.Second)} {
		add("occurred_at", func(a *journalfs.Activity) { a.OccurredAt = at })
	}
	for part, changes := range bad {
		for _, c := range changes {
			_, err := f.Record(t.Context(), changed(c))
			var invalid *journalfs.ActivityError
			require.ErrorAs(t, err, &invalid, "%+v", changed(c))
			require.ErrorIs(t, err, journalfs.ErrInvalidActivity)
			assert.Equal(t, part, invalid.Part)
		}
	}
	assert.Empty(t, f.files("[^.]*"))
}

func TestValuesAtTheirLimitsSurviveAReopen(t *testing.T) {
	f := fresh(t)
	a := journalfs.Activity{
		Key: strings.Repeat("é", 127) + `"`, Member: strings.Repeat("k", 64) + ":a:b \n\x00", Verb: strings.Repeat("v", 128),
		Object: "o:" + strings.Repeat("\x01", 255), Quantity: 1e9, OccurredAt: noon.In(time.FixedZone("", 3600)).Add(-time.Millisecond),
		Context: journalfs.Context{"min": int64(math.MinInt64), "small": uint8(7), "text": strings.Repeat("\\", 100), "empty": ""},
	}
	got := f.record(a)
	a.Context["small"], a.OccurredAt = int64(7), noon.Add(-time.Second)
	want := journalfs.Entry{Activity: a, Position: 1, Kind: journalfs.Recorded, RecordedAt: noon}
	assert.Equal(t, journalfs.Appended{Entry: want, New: true}, got)
	assert.Equal(t, []journalfs.Entry{want}, f.reopen().all())
}

func TestWindowIsInclusiveAndCanBeSet(t *testing.T) {
	f := fresh(t)
	for i, at := range []time.Time{noon.Add(-30 * 24 * time.Hour), noon.Add(5 * time.Minute)} {
		assert.Equal(t, at, f.record(changed(func(a *journalfs.Activity) { a.Key, a.OccurredAt = fmt.Sprint(i), at })).OccurredAt)
	}
	assert.Equal(t, noon, f.record(changed(func(a *journalfs.Activity) { a.OccurredAt = time.Time{} })).OccurredAt)

	opts := atNoon()
	opts.MaxAge, opts.MaxAhead = -1, time.Second
	f = open(t, t.TempDir(), nil, opts)
	_, err := f.Record(t.Context(), changed(func(a *journalfs.Activity) { a.OccurredAt = noon.Add(2 * time.Second) }))
	require.ErrorIs(t, err, journalfs.ErrInvalidActivity)
	assert.True(t, f.record(changed(func(a *journalfs.Activity) { a.OccurredAt = time.Unix(0, 0) })).New)
}

func TestEachComparedPartConflicts(t *testing.T) {
	f := fresh(t)
	first := f.record(activity(1))
	for part, c := range map[string]change{
		"member":   func(a *journalfs.Activity) { a.Member = "user:other" },
		"verb":     func(a *journalfs.Activity) { a.Verb = "other" },
		"object":   func(a *journalfs.Activity) { a.Object = "" },
		"quantity": func(a *journalfs.Activity) { a.Quantity++ },
		"context":  func(a *journalfs.Activity) { a.Context["n"] = "1" },
	} {
		_, err := f.Record(t.Context(), changed(c))
		require.ErrorIs(t, err, journalfs.ErrIdempotencyConflict)
		assert.Equal(t, &journalfs.ConflictError{Part: part, Stored: first.Entry}, err)
	}
	retry := f.record(changed(func(a *journalfs.Activity) { a.OccurredAt, a.Context["n"] = noon.AddDate(-1, 0, 0), 1 }))
	assert.Equal(t, journalfs.Appended{Entry: first.Entry}, retry)
	assert.Len(t, f.all(), 1)
}

func TestDeclaredVerbs(t *testing.T) {
	f := fresh(t)
	f.record(changed(func(a *journalfs.Activity) { a.Verb = "retired" }))
	f.close()
	opts := atNoon()
	opts.Verbs = []string{"page.*", "a_b"}
	f = open(t, f.dir, nil, opts)
	for verb, declared := range map[string]bool{"page.x": true, "page.x.y": true, "a_b": true, "page": false, "pages.x": false, "axb": false, "a_b.c": false} {
		_, err := f.Record(t.Context(), changed(func(a *journalfs.Activity) { a.Key, a.Verb = verb, verb }))
		assert.Equal(t, declared, err == nil, verb)
		assert.Equal(t, !declared, errors.Is(err, journalfs.ErrUnknownVerb), verb)
	}
	assert.False(t, f.record(changed(func(a *journalfs.Activity) { a.Verb = "retired" })).New)
	assert.True(t, f.cancel("k1").New)

	_, err := journalfs.Open(f.db, &journalfs.Options{Verbs: []string{"page*"}})
	assert.ErrorIs(t, err, journalfs.ErrInvalidArgument)
}

func TestCancel(t *testing.T) {
	f := fresh(t)
	_, err := f.Cancel(t.Context(), "k1")
	require.ErrorIs(t, err, journalfs.ErrNotFound)
	assert.Empty(t, f.files("[^.]*"))

	recorded, cancelled := f.record(activity(1)), f.cancel("k1")
	want := journalfs.Entry{Activity: recorded.Activity, Position: 2, Kind: journalfs.Cancelled, RecordedAt: noon}
	assert.Equal(t, journalfs.Appended{Entry: want, New: true, Cancelled: true}, cancelled)
	assert.Equal(t, -recorded.Delta(), cancelled.Delta())
	assert.Equal(t, journalfs.Appended{Entry: want, Cancelled: true}, f.cancel("k1"))
	assert.Equal(t, journalfs.Appended{Entry: recorded.Entry, Cancelled: true}, f.record(activity(1)))
	found, err := f.Find(t.Context(), "k1")
	require.NoError(t, err)
	assert.Equal(t, recorded.Entry, found)
}

func TestBatchGoesOnPastDuplicatesAndRefusals(t *testing.T) {
	f := fresh(t)
	results, err := f.RecordBatch(t.Context(), []journalfs.Activity{
		activity(1), {}, activity(1), changed(func(a *journalfs.Activity) { a.Quantity = 99 }), activity(2),
	})
	require.NoError(t, err)
	assert.True(t, results[0].New)
	require.ErrorIs(t, results[1].Err, journalfs.ErrInvalidActivity)
	assert.Equal(t, journalfs.Result{Appended: journalfs.Appended{Entry: results[0].Entry}}, results[2])
	require.ErrorIs(t, results[3].Err, journalfs.ErrIdempotencyConflict)
	assert.Equal(t, int64(2), results[4].Position)
}

func TestCallersCannotChangeStoredContexts(t *testing.T) {
	f := fresh(t)
	a := activity(1)
	f.record(a).Context["n"] = "result"
	a.Context["n"] = "argument"
	f.all()[0].Context["n"] = "read"
	f.record(activity(1)).Context["n"] = "duplicate"
	assert.Equal(t, activity(1).Context, f.all()[0].Context)
}

func TestObserversHearOfNewEntriesOnly(t *testing.T) {
	var f *fixture
	var heard []int64
	broken := errors.New("broken")
	opts := atNoon()
	opts.Observers = []journalfs.Observer{
		func(context.Context, journalfs.Entry) error { return broken },
		func(ctx context.Context, e journalfs.Entry) error {
			heard = append(heard, e.Position)
			if e.Kind == journalfs.Recorded { // no lock is held
				_, err := f.Cancel(ctx, e.Key)
				return err
			}
			return nil
		},
	}
	f = open(t, t.TempDir(), nil, opts)
	got, err := f.Record(t.Context(), activity(1))
	require.ErrorAs(t, err, new(*journalfs.ObserverError))
	require.ErrorIs(t, err, broken)
	assert.True(t, got.New)
	f.record(activity(1))
	assert.Equal(t, []int64{1, 2}, heard)
}

func TestConcurrentWritersGetNewOnce(t *testing.T) {
	first := fresh(t)
	journals := []*fixture{first, open(t, first.dir, nil, atNoon())}
	var news atomic.Int64
	var writers sync.WaitGroup
	for w := range 16 {
		writers.Go(func() {
			for n := range 150 {
				got, err := journals[w%2].Record(t.Context(), activity(w/4*100+n))
				if assert.NoError(t, err) && got.New {
					news.Add(1)
				}
			}
		})
	}
	writers.Wait()
	assert.Equal(t, int64(450), news.Load())
	assert.Equal(t, upTo(450), positions(first.all()))
}

func TestLaggingWriterCannotTakeAPackedPosition(t *testing.T) {
	busy := fresh(t)
	opts, calls := atNoon(), 0
	opts.Clock = func() time.Time { // read after the view is taken, and before the commit
		calls++
		if calls == 2 {
			busy.layered()
		}
		return noon
	}
	lagging := open(t, busy.dir, nil, opts)
	lagging.record(activity(0))
	assert.Equal(t, int64(101), lagging.record(activity(500)).Position)
	assert.Equal(t, upTo(101), positions(busy.all()))
}

func TestOneCallerGivingUpDoesNotFailTheOthers(t *testing.T) {
	f := fresh(t)
	lock, err := f.db.Lock(t.Context(), "journal", "manifest")
	require.NoError(t, err)
	var patient sync.WaitGroup
	for n := range 3 {
		patient.Go(func() {
			_, err := f.Record(t.Context(), activity(n))
			assert.NoError(t, err)
		})
	}
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err = f.Record(ctx, activity(9))
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	require.NoError(t, lock.Unlock())
	patient.Wait()
	assert.Len(t, f.all(), 3)
}

func TestRecordWithSpendsEachPointOnce(t *testing.T) {
	f := fresh(t)
	_, err := f.db.Store(t.Context(), "points", "ada", 20)
	require.NoError(t, err)
	spend := func(n int) error {
		o, err := f.db.Get(t.Context(), "points", "ada")
		var points int
		if err != nil || o.Decode(&points) != nil || points == 0 {
			return err
		}
		var b persist.Batch
		b.Store("points", "ada", points-1, persist.IfVersion(o.Version))
		_, err = f.RecordWith(t.Context(), activity(n), &b)
		return err
	}
	require.NoError(t, spend(0))
	require.NoError(t, spend(0)) // a duplicate, which must cost nothing
	var spenders sync.WaitGroup
	for n := range 30 {
		spenders.Go(func() {
			err := spend(n)
			for errors.Is(err, persist.ErrConflict) {
				err = spend(n)
			}
			assert.NoError(t, err)
		})
	}
	spenders.Wait()
	assert.Equal(t, upTo(20), positions(f.all()))
}

// overtaken returns a journal whose next few tries at an append each lose to another writer.
func overtaken(t *testing.T, times int, then func()) *fixture {
	rival := fresh(t)
	opts := atNoon()
	opts.Clock = func() time.Time {
		times--
		if times >= 0 {
			rival.record(activity(100 + times))
		} else if times == -1 {
			then()
		}
		return noon
	}
	return open(t, rival.dir, nil, opts)
}

func TestRecordWithStoresAWholeStreamAfterLosingARace(t *testing.T) {
	for stream, want := range map[io.Reader]string{strings.NewReader("text"): "text", bytes.NewBufferString("cannot seek"): ""} {
		f := overtaken(t, 1, func() {})
		var b persist.Batch
		b.Store("uploads", "u", stream)
		got, err := f.RecordWith(t.Context(), activity(1), &b)
		assert.Equal(t, want != "", got.New, err)
		stored, err := f.db.Fetch(t.Context(), "uploads", "u")
		require.NoError(t, err)
		assert.Equal(t, want != "", stored[0].Exists())
		assert.Equal(t, want, string(stored[0].Data))
		if got.New {
			assert.Equal(t, []persist.Version{stored[0].Version}, got.Writes)
		}
	}
}

func TestRecordWithYieldsToALockHolderWhoRecords(t *testing.T) {
	var f *fixture
	var holder sync.WaitGroup
	f = overtaken(t, 3, func() { // by now RecordWith is holding off all other appends
		lock, err := f.db.Lock(t.Context(), "points", "ada")
		require.NoError(t, err)
		other := open(t, f.dir, nil, atNoon())
		holder.Go(func() {
			_, err := other.Record(t.Context(), activity(2))
			assert.NoError(t, errors.Join(err, lock.Unlock()))
		})
	})
	var b persist.Batch
	b.Store("points", "ada", 1, persist.IfAbsent())
	got, err := f.RecordWith(t.Context(), activity(1), &b)
	require.NoError(t, err)
	holder.Wait()
	assert.Equal(t, int64(5), got.Position)
}

func TestJournalClassCannotExpire(t *testing.T) {
	f := fresh(t)
	assert.Error(t, f.db.SetRetention(t.Context(), "journal", persist.Retention{Expire: time.Hour}))
}

func TestClosedJournalRefusesWork(t *testing.T) {
	f := fresh(t).layered()
	require.NoError(t, f.Close())
	_, err := f.Record(t.Context(), activity(200))
	require.ErrorIs(t, err, persist.ErrClosed)
	_, err = collect(f.Read(t.Context(), journalfs.Filter{}))
	assert.ErrorIs(t, err, persist.ErrClosed)
}

func TestKeysAreFoundWhileTheyMoveFromIndexesIntoMemory(t *testing.T) {
	f := fresh(t).layered().reopen()
	// The two packs come in one after the other, after half this and all this many.
	for i := range 2 * journalfs.ProbesPerLoad {
		if i%500 > 0 {
			if _, err := f.Find(t.Context(), "absent"); !errors.Is(err, journalfs.ErrNotFound) {
				t.Fatal(err)
			}
			continue
		}
		n := i / 500 * 37 % 100
		require.Equal(t, int64(n+1), f.record(activity(n)).Position)
	}
	assert.Len(t, f.all(), 100)
}
