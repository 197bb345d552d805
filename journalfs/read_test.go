package journalfs_test

import (
	"context"
	"iter"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

func TestReadGoesOnAcrossMerging(t *testing.T) {
	for _, reverse := range []bool{false, true} {
		f := fresh(t).layered().reopen()
		want := f.read(journalfs.Filter{Reverse: reverse})
		var got []journalfs.Entry
		for e, err := range f.reopen().Read(t.Context(), journalfs.Filter{Reverse: reverse}) {
			require.NoError(t, err)
			got = append(got, e)
			if len(got) == 5 {
				other := open(t, f.dir, nil, atNoon())
				other.recordRange(100, 130)
				require.NoError(t, other.PackNow(t.Context(), true))
			}
		}
		assert.Equal(t, want, got)
	}
}

func TestReadAfterAPositionThatIsNoMatchOrErased(t *testing.T) {
	f := fresh(t).layered()
	_, err := f.Erase(t.Context(), "user:2")
	require.NoError(t, err)
	for _, after := range []int64{2, 3} {
		assert.Equal(t, []int64{4, 11}, positions(f.read(journalfs.Filter{Member: "user:3", After: after, Limit: 2})))
	}
}

func TestMalformedFilterIsAnErrorNotAnEmptyResult(t *testing.T) {
	f := fresh(t)
	for _, filter := range []journalfs.Filter{{Member: "44"}, {Object: "Page:1"}, {Verbs: []string{"page*"}}, {Limit: -1}, {After: -1}} {
		_, err := collect(f.Read(t.Context(), filter))
		require.ErrorIs(t, err, journalfs.ErrInvalidArgument)
		_, err = f.Totals(t.Context(), filter)
		require.ErrorIs(t, err, journalfs.ErrInvalidArgument)
	}
}

func TestGroupsAreRankedAndLimited(t *testing.T) {
	f := fresh(t)
	f.recordRange(0, 6)
	top, err := f.TotalsBy(t.Context(), journalfs.Filter{Limit: 2}, journalfs.ByVerb)
	require.NoError(t, err)
	assert.Equal(t, []journalfs.Total{{Group: "order.paid", Count: 2, Quantity: 9}, {Group: "page.created", Count: 2, Quantity: 7}}, top)
}

func TestFollowAcrossPackingAndErasure(t *testing.T) {
	writer := fresh(t)
	writer.recordRange(0, 20)
	follower := open(t, writer.dir, &persist.Options{ReadOnly: true}, nil)
	next, stop := iter.Pull2(follower.Follow(t.Context(), journalfs.Filter{After: 5}))
	defer stop()
	var got []journalfs.Entry
	take := func(last int64) {
		for len(got) == 0 || got[len(got)-1].Position < last {
			e, err, _ := next()
			require.NoError(t, err)
			got = append(got, e)
		}
	}
	take(20)
	want := writer.read(journalfs.Filter{After: 5})
	writer.layered()
	_, err := writer.Erase(t.Context(), "user:3")
	require.NoError(t, err)
	take(100)
	writer.record(activity(100))
	take(101)
	assert.Equal(t, append(want, writer.read(journalfs.Filter{After: 20})...), got)
}

func TestFollowEnds(t *testing.T) {
	f := fresh(t)
	f.recordRange(0, 2)
	got, err := collect(f.Follow(t.Context(), journalfs.Filter{Limit: 2}))
	require.NoError(t, err)
	assert.Len(t, got, 2)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for _, end := range []struct {
		ctx  context.Context
		do   func()
		want error
	}{{ctx, cancel, context.Canceled}, {t.Context(), func() { _ = f.Close() }, persist.ErrClosed}} {
		var last error
		for _, last = range f.Follow(end.ctx, journalfs.Filter{After: 1}) {
			end.do()
		}
		require.ErrorIs(t, last, end.want)
	}
}

func TestAnswersStayTheSameOnceIndexesHaveFilters(t *testing.T) {
	f := fresh(t)
	for _, owner := range []string{"1", "2", "1"} {
		for range 2 { // the second file seals the first, for packing
			n := len(f.all())
			list := activities(n, n+20)
			for i := range list {
				list[i].Member, list[i].Object = "user:"+owner, "page:"+owner
			}
			_, err := f.RecordBatch(t.Context(), list)
			require.NoError(t, err)
		}
		require.NoError(t, f.PackNow(t.Context(), false))
	}
	for filter, want := range map[*journalfs.Filter]int{
		{Member: "user:1"}: 80, {Member: "user:2", Reverse: true}: 40, {Member: "user:3"}: 0,
		{Object: "page:1"}: 80, {Object: "page:2", Member: "user:2"}: 40, {Object: "page:2", Member: "user:1"}: 0,
	} {
		for range 100 {
			require.Len(t, f.read(*filter), want, "%+v", *filter)
		}
	}
}
