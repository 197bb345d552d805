package journalfs_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

// trimmedTill returns a journal of ten entries that has trimmed six, and their archive.
func trimmedTill(t *testing.T) (till *fixture, archive string) {
	till, path := simulated(t, atNoon()), filepath.Join(t.TempDir(), "archive")
	till.recordRange(0, 10)
	require.NoError(t, errorOf(till.Trim(t.Context(), journalfs.TrimOptions{Through: 6, Archive: path})))
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return till, string(data)
}

func TestATrimArchiveThatIsCutOffIsRefused(t *testing.T) {
	_, archive := trimmedTill(t)
	f := simulated(t, atNoon())
	for size := strings.Index(archive, "\n"); size < len(archive)-1; size++ {
		_, err := f.Import(t.Context(), strings.NewReader(archive[:size]), nil)
		require.ErrorContains(t, err, "cut off", size)
	}
	lines := strings.SplitAfter(archive, "\n")
	_, err := f.Import(t.Context(), strings.NewReader(strings.Join(lines[:3], "")+archive), nil)
	require.ErrorContains(t, err, "cut off")
	assert.Empty(t, f.all())
	report, _ := f.importText(archive+archive, journalfs.ImportOptions{})
	assert.Equal(t, journalfs.ImportReport{New: 6, Duplicate: 6}, report)
}

func TestATrimmedExportNeedsTheTrimmedEntriesInAJournalThatHasOthers(t *testing.T) {
	till, archive := trimmedTill(t)
	var export strings.Builder
	require.NoError(t, till.Export(t.Context(), &export, journalfs.Filter{}, journalfs.JSONLines))
	office := simulated(t, atNoon())
	office.recordRange(0, 2)
	for _, dryRun := range []bool{true, false} {
		_, err := office.Import(t.Context(), strings.NewReader(export.String()), &journalfs.ImportOptions{DryRun: dryRun})
		require.ErrorIs(t, err, journalfs.ErrTrimmed)
		require.ErrorContains(t, err, "lacks 4 ")
	}
	assert.Len(t, office.all(), 2)
	report, _ := office.importText(export.String(), journalfs.ImportOptions{SkipTrimmed: true, DryRun: true})
	assert.EqualValues(t, 4, report.New)
	office.importText(archive, journalfs.ImportOptions{})
	office.importText(export.String(), journalfs.ImportOptions{})
	assert.Len(t, office.all(), 10)

	require.NoError(t, errorOf(office.Erase(t.Context(), activity(0).Member)))
	office.trim(3)
	office.importText(export.String(), journalfs.ImportOptions{})
}

func TestAGapAfterATrimIsReportedUntilItIsFilledOrForgotten(t *testing.T) {
	for _, fill := range []bool{true, false} {
		till, archive := trimmedTill(t)
		office := simulated(t, atNoon())
		office.recordRange(0, 2)
		for range 3 {
			_, report := till.pushTo(office)
			require.EqualValues(t, 4, report.Lacking)
		}
		status, err := office.Status(t.Context())
		require.NoError(t, err)
		require.Len(t, status.Gaps, 1)
		if fill {
			office.importText(archive, journalfs.ImportOptions{})
		} else {
			require.NoError(t, office.ForgetGap(t.Context(), status.Gaps[0].Peer))
		}
		sent, report := till.pushTo(office)
		assert.Zero(t, sent)
		assert.Zero(t, report)
		require.ErrorIs(t, office.ForgetGap(t.Context(), status.Gaps[0].Peer), journalfs.ErrNotFound)
	}
}

func TestTrimKeepsWhatAnErasureWouldNeedToRebuildState(t *testing.T) {
	f, p := simulated(t, atNoon()), balances()
	f.recordRange(0, 10)
	f.catchUp(p)
	_, err := f.Trim(t.Context(), journalfs.TrimOptions{Through: 5})
	require.ErrorIs(t, err, journalfs.ErrStillNeeded)
	require.ErrorContains(t, err, "SkipTrimmed")
	p.SkipTrimmed = true
	f.catchUp(p)
	f.trim(5)
}

func TestAPeersErasureThatACopyBlocksIsReportedUntilTheCopyIsGone(t *testing.T) {
	office, till := simulated(t, atNoon()), fresh(t)
	till.record(byZoe(1))
	copied := filepath.Join(till.dir, "journal", "my notes")
	require.NoError(t, os.WriteFile(copied, []byte("call user:zoe"), 0o600))
	require.NoError(t, errorOf(office.Erase(t.Context(), "user:zoe")))
	for range 3 {
		err := mergeAll(office, till)
		require.ErrorIs(t, err, persist.ErrCopies)
		require.ErrorContains(t, err, copied)
	}
	require.NoError(t, os.Remove(copied))
	require.NoError(t, mergeAll(office, till))
}

func TestAPeersErasureKeepsReportingACopyOfTheJournalsFolder(t *testing.T) {
	office, till := simulated(t, atNoon()), fresh(t)
	till.record(byZoe(1))
	require.NoError(t, till.db.Checkpoint(t.Context()))
	require.NoError(t, os.CopyFS(filepath.Join(till.dir, "journal.bak"), os.DirFS(filepath.Join(till.dir, "journal"))))
	require.NoError(t, errorOf(office.Erase(t.Context(), "user:zoe")))
	for range 3 {
		require.ErrorIs(t, mergeAll(office, till), persist.ErrCopies)
		require.NoError(t, errorOf(till.db.GC(t.Context())))
		till = till.reopen()
	}
	require.NoError(t, os.RemoveAll(filepath.Join(till.dir, "journal.bak")))
	require.NoError(t, mergeAll(office, till))
}

func mergeAll(from, to *fixture) error {
	var stream strings.Builder
	require.NoError(from.t, errorOf(from.Send(from.t.Context(), &stream, "")))
	return errorOf(to.Merge(to.t.Context(), "office", strings.NewReader(stream.String()), nil))
}

func TestRepeatingAnErasureAfterATrimLeavesStateAlone(t *testing.T) {
	now := noon
	f := simulated(t, &journalfs.Options{Clock: func() time.Time { return now }})
	f.recordRange(0, 10)
	now = now.Add(time.Hour)
	require.NoError(t, errorOf(f.Erase(t.Context(), "user:zoe")))
	f.catchUp(balances())
	want := f.state("balances")
	require.NoError(t, errorOf(f.Trim(t.Context(), journalfs.TrimOptions{Through: 5, Force: true})))
	now = now.Add(time.Hour)
	require.NoError(t, errorOf(f.Erase(t.Context(), "user:zoe")))
	assert.Equal(t, want, f.state("balances"))
}
