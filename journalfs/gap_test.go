package journalfs_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/journalfs"
)

func TestNothingPassesForTheWholeWhileAJournalHasAGap(t *testing.T) {
	ctx, office := t.Context(), fresh(t)
	till, _ := trimmedTill(t)
	office.catchUp(balances())
	later := activity(50)
	later.OccurredAt = noon.Add(time.Minute)
	till.record(later)
	till.pushTo(office)
	require.NoError(t, office.ForgetPeer(ctx, "sender"))

	late := balances()
	late.Name = "late"
	for _, err := range []error{
		errorOf(office.Totals(ctx, journalfs.Filter{})),
		errorOf(office.Totals(ctx, journalfs.Filter{Since: noon})),
		errorOf(office.TotalsBy(ctx, journalfs.Filter{After: 1}, journalfs.ByDay)),
		office.Rebuild(ctx, balances(), time.Time{}),
		office.CatchUp(ctx, late),
	} {
		var gap *journalfs.GapError
		require.ErrorAs(t, err, &gap)
		require.ErrorIs(t, err, journalfs.ErrTrimmed)
		assert.Equal(t, journalfs.Gap{Peer: "sender", Entries: 6}, gap.Gap)
	}
	total, err := office.Totals(ctx, journalfs.Filter{Since: noon.Add(time.Second)})
	require.NoError(t, err)
	assert.EqualValues(t, 1, total.Count)
	late.SkipTrimmed = true
	office.catchUp(late)
	office.catchUp(balances())

	findings, err := journalfs.Check(ctx, office.dir, nil)
	require.NoError(t, err)
	require.Len(t, findings, 1)
	assert.Contains(t, findings[0].Problem, "lacks 6 of the entries")

	require.NoError(t, office.ForgetGap(ctx, "sender"))
	total, err = office.Totals(ctx, journalfs.Filter{})
	require.NoError(t, err)
	assert.EqualValues(t, 5, total.Count)
}
