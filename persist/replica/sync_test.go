package replica_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/queue"
	"github.com/fsjournal/fsjournal/persist/replica"
)

type values = map[string]string

func simBox(t testing.TB) *box { return simulatedBox(t, simfs.New(simfs.Options{})) }

func TestValuesAndDeletesGoBothWays(t *testing.T) {
	a, b := newBox(t), newBox(t)
	large := bytes.Repeat([]byte("0123456789"), 40_000)
	a.put("pages/Help/Editing", "Be bold.", persist.Ext("md"))
	a.put("pages/empty", "")
	a.put("files/large", large)
	b.put("orders/A17", map[string]int{"total": 42})

	report := a.sync(b)
	assert.Equal(t, replica.Counts{Stored: 3, Bytes: 400_008}, report.Sent)
	assert.EqualValues(t, 1, report.Received.Stored)
	assert.Equal(t, a.values(), b.values())
	assert.Equal(t, "md", b.object("pages/Help/Editing").Ext)

	b.del("pages/empty")
	_, err := b.Rename(t.Context(), "files", "large", "moved")
	require.NoError(t, err)
	assert.Equal(t, replica.Counts{Stored: 1, Deleted: 2, Bytes: 400_000}, a.sync(b).Received)
	assert.Equal(t, a.values(), b.values())
	assert.Equal(t, replica.Report{}, a.sync(b))
}

func TestStoresThatMeetOnlyThroughAStickAgree(t *testing.T) {
	a, b := simBox(t), simBox(t)
	stick := simulatedBox(t, simfs.New(simfs.Options{Fold: true, NoLinks: true, NoNameless: true, NoAttrs: true}))
	a.putAll("from a", "c/x", "c/y")
	a.put("c/foo", "lower")
	a.put("c/FOO", "upper")
	b.put("c/x", "from b")
	meet(stick, a, b)
	want := values{"c/x": "from b", "c/y": "from a", "c/foo": "lower", "c/FOO": "upper"}
	for _, store := range []*box{a, b, stick} {
		assert.Equal(t, want, store.values())
		assert.Equal(t, []string{"c/x=from a"}, store.losers())
	}
}

func TestFoldersThatAStickCannotKeepApartAreReportedAndNotDeleted(t *testing.T) {
	a, stick := simBox(t), simulatedBox(t, simfs.New(simfs.Options{Fold: true}))
	a.put("c/Help/x", "one")
	a.put("c/help/x", "two")
	a.put("c/other", "three")
	for range 2 {
		_, err := a.trySync(stick, nil, everything, new(link))
		require.ErrorIs(t, err, replica.ErrIncomplete)
		assert.ErrorContains(t, err, "cannot keep the folder")
		assert.Len(t, a.values(), 3)
		assert.Len(t, stick.values(), 2)
		assert.Equal(t, "three", stick.get("c/other"))
	}
}

func TestAConflictHasOneWinnerAndOneCopyUntilAnyStoreResolvesIt(t *testing.T) {
	a, b, c := simBox(t), simBox(t), simBox(t)
	a.put("c/k", "base")
	meet(a, b, c)
	a.put("c/k", "earlier")
	b.put("c/k", "later")
	assert.EqualValues(t, 1, a.sync(b).Received.Conflicts)
	for range 3 { // copies do not multiply
		b.sync(c)
		c.sync(a)
		a.sync(b)
	}
	id := a.conflicts()[0].ID()
	for _, store := range []*box{a, b, c} {
		assert.Equal(t, "later", store.get("c/k"))
		assert.Equal(t, []string{"c/k=earlier"}, store.losers())
		assert.Equal(t, id, store.conflicts()[0].ID())
	}

	b.del("c/k") // the loser neither goes nor takes the key's place
	meet(b, a, c)
	assert.Empty(t, c.values())
	conflict := c.conflicts()[0]
	require.NoError(t, c.Resolve(t.Context(), conflict, c.object(conflict.Loser.Class+"/"+conflict.Loser.Key)))
	require.ErrorIs(t, c.Discard(t.Context(), conflict), persist.ErrNotFound)
	meet(c, a, b)
	for _, store := range []*box{a, b, c} {
		assert.Equal(t, "earlier", store.get("c/k"))
		assert.Empty(t, store.conflicts())
	}
}

func TestAnEditBeatsADeleteAndEqualContentIsNoConflict(t *testing.T) {
	a, b := simBox(t), simBox(t)
	a.putAll("base", "c/edited", "c/same")
	a.sync(b)
	a.put("c/edited", "edit")
	b.del("c/edited")
	a.put("c/same", "equal")
	b.put("c/same", "equal")
	a.sync(b)
	for _, store := range []*box{a, b} {
		assert.Equal(t, values{"c/edited": "edit", "c/same": "equal"}, store.values())
		assert.Empty(t, store.conflicts())
	}
}

func TestACallbackMerges(t *testing.T) {
	for _, mergerCalls := range []bool{true, false} {
		a, b := simBox(t), simBox(t)
		a.opts.Merge = func(_ context.Context, winner, loser persist.Object) (any, error) {
			if winner.Key == "left" {
				return nil, persist.ErrNoChange
			}
			return winner.String() + "+" + loser.String(), nil
		}
		a.offline(func() {})
		a.putAll("a", "c/k", "c/left")
		b.putAll("b", "c/k", "c/left")
		if mergerCalls {
			a.sync(b)
		} else {
			b.syncWith(a, push("c"))
			b.sync(a)
		}
		for _, store := range []*box{a, b} {
			assert.Equal(t, values{"c/k": "b+a", "c/left": "b"}, store.values())
			assert.Equal(t, []string{"c/left=a"}, store.losers())
		}
	}
}

func TestADeleteStaysThoughAStoreWasAway(t *testing.T) {
	a, b, away := simBox(t), simBox(t), simBox(t)
	a.put("c/k", "old")
	meet(a, b, away)
	for i := range 30 {
		a.offline(func() {})
		a.put("c/k", fmt.Sprint(i))
		a.sync(b)
	}
	a.del("c/k")
	a.gc()
	a.sync(b)
	b.gc()
	away.syncWith(b, push("c"))
	away.sync(b)
	away.sync(a)
	for _, store := range []*box{a, b, away} {
		assert.Empty(t, store.values())
		assert.Empty(t, store.conflicts())
	}
}

func TestRetiredPeersCauseNoConflicts(t *testing.T) {
	a, b := simBox(t), simBox(t)
	for i := range 5 {
		retired := simBox(t)
		retired.sync(a)
		retired.put("c/k", fmt.Sprint(i))
		retired.sync(a)
		a.sync(b)
	}
	b.put("c/k", "last")
	a.sync(b)
	assert.Equal(t, "last", a.get("c/k"))
	assert.Empty(t, a.conflicts())
}

func TestAWrongClockDecidesNothingAndDoesNotSpread(t *testing.T) {
	const decade = 10 * 365 * 24 * time.Hour
	a, wrong := simBox(t), simBox(t)
	require.NoError(t, wrong.SetRetention(t.Context(), "brief", persist.Retention{Expire: time.Hour}))
	a.put("c/cart", "v", persist.TTL(time.Hour))
	a.put("brief/k", "v")
	a.sync(wrong)

	wrong.skew.Store(int64(decade))
	wrong.put("c/k", "from the future")
	wrong.gc()
	a.sync(wrong)
	assert.Equal(t, values{"c/cart": "v", "brief/k": "v", "c/k": "from the future"}, a.values())
	assert.WithinDuration(t, time.Now(), a.object("c/k").Time, time.Hour)

	a.put("c/k", "newer")
	a.sync(wrong)
	assert.Equal(t, "newer", wrong.get("c/k"))
	assert.Empty(t, wrong.conflicts())
}

func TestExpiryTravels(t *testing.T) {
	a, b := simBox(t), simBox(t)
	require.NoError(t, a.SetRetention(t.Context(), "brief", persist.Retention{Expire: time.Hour}))
	a.put("brief/k", "v")
	a.put("c/cart", "v", persist.TTL(2*time.Hour))
	a.skew.Store(int64(30 * time.Minute))
	b.skew.Store(int64(30 * time.Minute))
	a.sync(b)
	assert.InDelta(t, 90*time.Minute, b.object("c/cart").TTL, float64(10*time.Minute))

	a.skew.Store(int64(80 * time.Minute))
	a.sync(b)
	assert.Len(t, b.values(), 2, "by its own clock")
	b.skew.Store(int64(80 * time.Minute))
	a.sync(b)
	assert.Equal(t, values{"c/cart": "v"}, b.values())

	a.skew.Store(int64(3 * time.Hour))
	b.skew.Store(int64(3 * time.Hour))
	a.gc()
	a.sync(b)
	assert.Empty(t, b.values())
	assert.Empty(t, a.values())
}

func TestASyncThatIsCutAtAnyByteKeepsBatchesWholeAndGoesOn(t *testing.T) {
	a, b := simBox(t), simBox(t)
	a.putAll("0", "c/x", "d/y")
	a.sync(b)
	a.putAll("1", "c/x", "d/y")
	b.putAll("2", "e/x", "e/y")
	diskA, diskB := a.disk.Cut(0), b.disk.Cut(0)
	var whole link
	_, err := a.trySync(b, nil, everything, &whole)
	require.NoError(t, err)
	for limit := int64(1); limit < whole.moved.Load(); limit += int64(crashtest.Scale(17, 1)) {
		t.Run(fmt.Sprint(limit), func(t *testing.T) {
			a, b := simulatedBox(t, diskA.Cut(0)), simulatedBox(t, diskB.Cut(0))
			_, _ = a.trySync(b, nil, everything, &link{limit: limit}) // a late cut is no error
			assert.Equal(t, b.get("c/x"), b.get("d/y"))
			assert.Equal(t, a.get("e/x"), a.get("e/y"))
			a.sync(b)
			assert.Equal(t, values{"c/x": "1", "d/y": "1", "e/x": "2", "e/y": "2"}, a.values())
			assert.Equal(t, a.values(), b.values())
		})
	}
}

func TestALongSyncThatIsCutGoesOnFromThereAndLaterOnesCostWhatChanged(t *testing.T) {
	a, b := simBox(t), simBox(t)
	value := strings.Repeat("x", 300)
	for i := range 25 {
		var batch persist.Batch
		for j := range 100 {
			batch.Store("c", fmt.Sprintf("%d/%d", i, j), fmt.Sprint(value, i, "/", j))
		}
		_, err := a.Commit(t.Context(), &batch)
		require.NoError(t, err)
	}
	_, err := a.trySync(b, nil, everything, &link{limit: 850_000})
	require.Error(t, err)
	assert.Len(t, b.values(), 2000)
	assert.EqualValues(t, 500, a.sync(b).Sent.Stored)
	a.sync(b)

	for i := range 25 {
		a.put(fmt.Sprintf("c/%d/7", i), fmt.Sprint(value, i))
	}
	var l link
	report, err := a.trySync(b, nil, everything, &l)
	require.NoError(t, err)
	assert.EqualValues(t, 25, report.Sent.Stored)
	assert.Less(t, l.moved.Load(), 2*report.Sent.Bytes)
	assert.Equal(t, a.values(), b.values())
}

func TestABatchThatALaterWriteOverlapsStaysWhole(t *testing.T) {
	a, b := simBox(t), simBox(t)
	b.opts.MaxValue = 10
	b.offline(func() {})
	a.putAll("1", "c/x", "c/y")
	a.sync(simBox(t))
	a.put("c/apart", "v")
	a.put("c/y", "too large for b")
	a.sync(simBox(t))
	a.put("c/later", "v")

	_, err := a.trySync(b, nil, everything, new(link))
	require.ErrorIs(t, err, replica.ErrIncomplete)
	assert.ErrorContains(t, err, "c/y: it has 15 bytes, over the limit of 10")
	assert.Empty(t, b.get("c/x"))
	assert.Equal(t, "v", b.get("c/later"))

	a.put("c/y", "2")
	a.sync(b)
	assert.Equal(t, a.values(), b.values())
}

func TestQueuesAndIndexesStayLocal(t *testing.T) {
	a, b := newBox(t), newBox(t)
	q, err := queue.Open(t.Context(), a.DB, "mail", nil)
	require.NoError(t, err)
	_, err = q.Put(t.Context(), "job")
	require.NoError(t, err)
	require.NoError(t, a.SetRetention(t.Context(), "old", persist.Retention{Permanent: true}))
	a.putAll("v", "old/jobs/1", "users/1", "users.index/ann")
	assert.Equal(t, []string{"mail", "old", "users.index"}, a.sync(b).Local)
	assert.Equal(t, values{"users/1": "v"}, b.values())

	b.put("mail/jobs/forged", "v")
	_, err = a.trySync(b, nil, everything, new(link))
	require.ErrorContains(t, err, `class "mail" holds plain keys in one store`)
	assert.Empty(t, a.get("mail/jobs/forged"))
}

func TestADryRunCountsAndChangesNothing(t *testing.T) {
	a, b := newBox(t), newBox(t)
	a.putAll("a", "c/x", "c/both")
	b.put("c/both", "b")
	report := a.syncWith(b, &replica.Plan{Push: replica.All(), Pull: replica.All(), DryRun: true})
	assert.Equal(t, replica.Counts{Stored: 1, Conflicts: 1, Bytes: 2}, report.Sent)
	assert.Equal(t, replica.Counts{Stored: 1, Conflicts: 1, Bytes: 1}, report.Received)
	for _, store := range []*box{a, b} {
		classes, err := store.Classes(t.Context())
		require.NoError(t, err)
		assert.Equal(t, []string{"c"}, classes)
	}
	assert.Equal(t, values{"c/both": "b"}, b.values())
}

func TestSyncsRunBesideWritersAndEachOther(t *testing.T) {
	hub := newBox(t)
	boxes := []*box{hub, newBox(t), newBox(t)}
	var wg sync.WaitGroup
	for i, b := range boxes {
		wg.Go(func() {
			for n := range 60 {
				b.putAll(fmt.Sprint(i, "-", n), fmt.Sprint("own/", i, "x"), fmt.Sprint("own/", i, "y"))
				b.put(fmt.Sprint("shared/", rand.IntN(20)), fmt.Sprint(i, "-", n))
				if n%20 == 0 {
					b.gc()
				}
			}
		})
		if b == hub {
			continue
		}
		server := boxAt(t, hub.dir) // as another process
		wg.Go(func() {
			for range 15 {
				_, err := b.trySync(server, nil, everything, new(link))
				assert.True(t, err == nil || errors.Is(err, replica.ErrIncomplete), "%v", err)
				pair, err := b.Fetch(t.Context(), "own", "0x", "0y")
				assert.NoError(t, err)
				assert.Equal(t, pair[0].String(), pair[1].String())
			}
		})
	}
	wg.Wait()
	meet(boxes...)
	for i, b := range boxes {
		assert.Equal(t, fmt.Sprint(i, "-59"), hub.get(fmt.Sprint("own/", i, "x")))
		assert.Equal(t, hub.values(), b.values())
		assert.Equal(t, hub.losers(), b.losers())
		assert.False(t, slices.ContainsFunc(b.conflicts(), func(c replica.Conflict) bool { return c.Class == "own" }))
	}
}
