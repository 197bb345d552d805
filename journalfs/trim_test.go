package journalfs_test

import (
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

func (f *fixture) trim(through int64) journalfs.Trimmed {
	f.t.Helper()
	trimmed, err := f.Trim(f.t.Context(), journalfs.TrimOptions{Through: through})
	require.NoError(f.t, err)
	return trimmed
}

func (f *fixture) requireSound() {
	f.t.Helper()
	findings, err := journalfs.Check(f.t.Context(), f.dir, nil)
	require.NoError(f.t, err)
	require.Empty(f.t, findings)
}

// simulated is fresh on a simulated disk, which is quicker.
func simulated(t testing.TB, opts *journalfs.Options) *fixture {
	process := simfs.New(simfs.Options{}).Start(nil)
	t.Cleanup(process.Exit)
	return open(t, process.Path("store"), nil, opts)
}

func TestTrimmedEntriesStayDuplicates(t *testing.T) {
	for _, through := range []int64{1, 20, 30, 85, 101, 103} {
		t.Run(fmt.Sprint(through), func(t *testing.T) {
			f := simulated(t, atNoon()).layered()
			f.cancel("k0")
			f.record(activity(100))
			f.cancel("k1")
			before, exported := f.all(), f.export(journalfs.CSV)
			if through > 1 {
				f.trim(1)
			}
			assert.Equal(t, journalfs.Trimmed{Entries: max(1, through-1), Through: through}, f.trim(through))
			assert.Equal(t, journalfs.Trimmed{Through: through}, f.trim(1))
			for range 2 {
				assert.ElementsMatch(t, before[through:], f.all())
				report, refusals := f.importText(exported, journalfs.ImportOptions{})
				assert.Equal(t, journalfs.ImportReport{Duplicate: 103}, report, refusals)
				retry := f.record(activity(0))
				assert.Equal(t, journalfs.Appended{Entry: journalfs.Entry{Activity: activity(0), Kind: journalfs.Recorded}, Cancelled: true}, retry)
				assert.False(t, f.cancel("k0").New)
				f = f.reopen()
			}
			other := activity(0)
			other.Quantity++
			require.ErrorIs(t, errorOf(f.Record(t.Context(), other)), journalfs.ErrIdempotencyConflict)
			require.ErrorIs(t, errorOf(f.Find(t.Context(), "k0")), journalfs.ErrTrimmed)
			assert.Equal(t, int64(104), f.record(activity(101)).Position)
			f.requireSound()
		})
	}
}

func TestATrimmedActivityIsCancelledOnlyByARowThatRepeatsIt(t *testing.T) {
	f, other := simulated(t, atNoon()).layered(), simulated(t, atNoon()).layered()
	f.trim(50)
	require.ErrorIs(t, errorOf(f.Cancel(t.Context(), "k5")), journalfs.ErrTrimmed)
	before, err := f.Totals(t.Context(), journalfs.Filter{After: 50})
	require.NoError(t, err)
	other.cancel("k5")
	report, _ := f.importText(other.export(journalfs.JSONLines), journalfs.ImportOptions{})
	assert.Equal(t, journalfs.ImportReport{New: 1, Duplicate: 100}, report)
	assert.True(t, f.record(activity(5)).Cancelled)
	after, err := f.Totals(t.Context(), journalfs.Filter{After: 50})
	require.NoError(t, err)
	assert.Equal(t, before, after)
}

func TestNothingTakesTheRestForTheWhole(t *testing.T) {
	ctx, f := t.Context(), simulated(t, atNoon())
	for n := 9; n >= 0; n-- { // one for each hour, up to noon
		f.record(activity(n))
	}
	entries, cut := f.all(), noon.Add(-5*time.Hour)
	want, err := f.Totals(ctx, journalfs.Filter{Since: cut})
	require.NoError(t, err)
	trimmed, err := f.Trim(ctx, journalfs.TrimOptions{Before: cut})
	require.NoError(t, err)
	require.Equal(t, journalfs.Trimmed{Entries: 4, Through: 4}, trimmed)

	for _, filter := range []journalfs.Filter{{}, {After: 3}, {Since: cut.Add(-time.Hour)}, {Member: "user:1"}} {
		require.ErrorIs(t, errorOf(f.Totals(ctx, filter)), journalfs.ErrTrimmed)
		require.ErrorIs(t, errorOf(f.TotalsBy(ctx, filter, journalfs.ByDay)), journalfs.ErrTrimmed)
		require.ErrorIs(t, errorOf(collect(f.Follow(ctx, filter))), journalfs.ErrTrimmed)
	}
	for _, filter := range []journalfs.Filter{{After: 4, Limit: 6}, {Since: cut, Limit: 6}} {
		got, err := f.Totals(ctx, filter)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		followed, err := collect(f.Follow(ctx, filter))
		require.NoError(t, err)
		assert.Equal(t, entries[4:], followed)
	}
	require.ErrorIs(t, errorOf(collect(f.Read(ctx, journalfs.Filter{After: 3}))), journalfs.ErrTrimmed)
	require.ErrorIs(t, errorOf(collect(f.Resume(ctx, entries[2], journalfs.Filter{}))), journalfs.ErrTrimmed)
	require.NoError(t, errorOf(collect(f.Resume(ctx, entries[3], journalfs.Filter{Limit: 1}))))
}

func TestAReadThatATrimOvertakesFails(t *testing.T) {
	f := simulated(t, atNoon()).layered()
	var failure error
	for e, err := range f.Read(t.Context(), journalfs.Filter{}) {
		failure = err
		if e.Position == 1 {
			f.trim(90)
		}
	}
	assert.ErrorIs(t, failure, journalfs.ErrTrimmed)
}

func TestProjectionsAndTrimming(t *testing.T) {
	ctx, f := t.Context(), simulated(t, atNoon()).layered()
	slow := balances()
	slow.Name = "slow"
	f.catchUp(slow)
	f.recordRange(100, 110)
	want := f.totalsAsState(journalfs.ByMember)
	f.catchUp(balances())
	_, err := f.Trim(ctx, journalfs.TrimOptions{Through: 105})
	require.ErrorIs(t, err, journalfs.ErrStillNeeded)
	require.ErrorContains(t, err, "projection slow")
	require.Len(t, f.all(), 110)
	require.NoError(t, errorOf(f.Trim(ctx, journalfs.TrimOptions{Through: 105, Force: true})))
	require.ErrorIs(t, f.CatchUp(ctx, slow), journalfs.ErrTrimmed)

	assert.False(t, f.status("balances").NeedsRebuild)
	f.catchUp(balances())
	next, late := balances(), balances()
	next.Version, late.Name = 1, "late"
	next.Reset = func(context.Context, *journalfs.State, time.Time) error { return fs.ErrInvalid }
	for _, err := range []error{f.Rebuild(ctx, balances(), time.Time{}), f.CatchUp(ctx, next), f.CatchUp(ctx, late)} {
		require.ErrorIs(t, err, journalfs.ErrTrimmed)
	}
	assert.Equal(t, want, f.state("balances"))

	late.SkipTrimmed = true
	f.catchUp(late)
	assert.Len(t, f.state("late"), 5)
}

func TestErasureAfterATrimLeavesNoTrace(t *testing.T) {
	for _, through := range []int64{1, 2} { // the second leaves the member only in the projection
		f := fresh(t)
		f.record(byZoe(1))
		f.record(byZoe(2))
		f.record(activity(3))
		f.catchUp(balances())
		require.NoError(t, errorOf(f.Trim(t.Context(), journalfs.TrimOptions{Through: through, Force: true})))
		require.ErrorIs(t, errorOf(f.Erase(t.Context(), "user:zoe")), journalfs.ErrStateKept)
		assert.False(t, f.record(byZoe(1)).New)
		rest := balances()
		rest.SkipTrimmed = true
		f.catchUp(rest)
		require.NoError(t, errorOf(f.Erase(t.Context(), "user:zoe")))
		assert.Empty(t, f.tracesOfZoe())
		assert.Equal(t, map[string]string{"user:3": "4"}, f.state("balances"))
		f.requireSound()
	}
}

func TestTrimArchivesFirstAndOverwritesNothing(t *testing.T) {
	f, path := fresh(t).layered(), filepath.Join(t.TempDir(), "old.jsonl")
	lines := strings.SplitAfter(f.export(journalfs.JSONLines), "\n")
	trim := func(through int64, archive string) error {
		return errorOf(f.Trim(t.Context(), journalfs.TrimOptions{Through: through, Archive: archive}))
	}
	require.ErrorIs(t, trim(50, filepath.Join(path, "no", "folder")), fs.ErrNotExist)
	require.NoError(t, trim(50, path))
	require.ErrorIs(t, trim(60, path), fs.ErrExist)
	assert.Len(t, f.all(), 50)
	archived, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, lines[:50], strings.SplitAfter(string(archived), "\n")[1:51])
	assert.Equal(t, 52, strings.Count(string(archived), "\n"))
}

func TestTrimOnAFullDisk(t *testing.T) {
	const packs, perPack = 4, 6000
	disk := simfs.New(simfs.Options{})
	process := disk.Start(nil)
	t.Cleanup(process.Exit)
	f := open(t, process.Path("store"), &persist.Options{NoGC: true, Logger: slog.New(slog.DiscardHandler)}, atNoon())
	require.NoError(t, f.db.SetRetention(t.Context(), "journal", persist.Retention{All: true, Permanent: true}))
	for i := range packs {
		f.recordRange(i*perPack, (i+1)*perPack)
	}
	for _, through := range []int64{10, 3*perPack + 10} { // the first has nearly a whole pack to rewrite
		require.NoError(t, errorOf(f.db.GC(t.Context())))
		disk.SetCapacity(disk.Used())
		assert.Equal(t, through, f.trim(through).Through)
	}
	f.recordRange(0, (packs+1)*perPack) // there is room again, and the trimmed keys are known
	assert.Len(t, f.all(), 2*perPack-10)
}

func TestALostOrDamagedKeyFileIsDamage(t *testing.T) {
	for name, spoil := range map[string]func(path string, data []byte) error{
		"removed":   func(path string, _ []byte) error { return os.Remove(path) },
		"shortened": func(path string, data []byte) error { return os.WriteFile(path, data[:100], 0o600) },
		"changed": func(path string, data []byte) error {
			data[3]++
			return os.WriteFile(path, data, 0o600)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := fresh(t)
			f.recordRange(0, 20)
			f.trim(10)
			f.close()
			path := f.files("trimmed/*.keys")[0]
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			require.NoError(t, spoil(path, data))
			findings, err := journalfs.Check(t.Context(), f.dir, nil)
			require.NoError(t, err)
			require.Len(t, findings, 1)
			assert.True(t, findings[0].Damage)
			assert.ErrorIs(t, errorOf(f.reopen().Record(t.Context(), activity(1))), persist.ErrDamaged)
		})
	}
}

func TestAMoveUndoesNeitherErasureNorTrim(t *testing.T) {
	for _, format := range []journalfs.Format{journalfs.JSONLines, journalfs.CSV} {
		ctx, f := t.Context(), simulated(t, atNoon())
		f.record(byZoe(0))
		f.recordRange(0, 300)
		f.record(byZoe(1))
		f.record(aboutZoe(300))
		f.cancel("k0")
		old := f.export(format)
		f.trim(200)
		require.NoError(t, errorOf(f.Erase(ctx, "user:zoe")))
		var moved, one strings.Builder
		require.NoError(t, f.Export(ctx, &moved, journalfs.Filter{}, format))
		require.NotContains(t, moved.String(), "zoe")
		require.NoError(t, f.Export(ctx, &one, journalfs.Filter{Member: "user:1"}, format))
		require.NotContains(t, one.String(), "erasure")

		next := simulated(t, atNoon())
		for _, want := range []journalfs.ImportReport{{New: 103}, {Duplicate: 103}} {
			report, refusals := next.importText(moved.String(), journalfs.ImportOptions{})
			require.Equal(t, want, report, refusals)
		}
		report, _ := next.importText(old, journalfs.ImportOptions{})
		assert.Equal(t, journalfs.ImportReport{Duplicate: 303, Refused: 1}, report)
		assert.Equal(t, f.all(), next.all())
		require.ErrorIs(t, errorOf(next.Totals(ctx, journalfs.Filter{})), journalfs.ErrTrimmed)
		next.requireSound()

		// An archive and then the export give the whole journal, without the member.
		whole := simulated(t, atNoon())
		whole.importText(old, journalfs.ImportOptions{})
		for _, dryRun := range []bool{true, false} {
			report, _ = whole.importText(moved.String(), journalfs.ImportOptions{DryRun: dryRun})
			assert.Equal(t, journalfs.ImportReport{Duplicate: 103, Erased: journalfs.Erased{Removed: 2, Cleared: 1}}, report)
		}
		require.NoError(t, noTrace(whole.dir))
		total, err := whole.Totals(ctx, journalfs.Filter{})
		require.NoError(t, err)
		assert.Equal(t, int64(300), total.Count)

		cutOff := moved.String()[:strings.LastIndex(moved.String(), "trimmed_keys")]
		_, err = simulated(t, atNoon()).Import(ctx, strings.NewReader(cutOff), nil)
		require.ErrorContains(t, err, "not of 200")
	}
}

func TestABackupOfATrimmedJournalKnowsItsKeys(t *testing.T) {
	f, dir := fresh(t).layered(), filepath.Join(t.TempDir(), "backup")
	f.trim(50)
	require.NoError(t, errorOf(f.db.Backup(t.Context(), dir, nil)))
	restored := open(t, dir, nil, atNoon())
	restored.recordRange(0, 100)
	assert.Equal(t, f.all(), restored.all())
}
