package journalfs_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/journalfs"
)

func TestAnErasureCoversTrimmedEntriesThoughTheClockIsBehind(t *testing.T) {
	exportOf := func(f *fixture) string {
		var text strings.Builder
		require.NoError(t, f.Export(t.Context(), &text, journalfs.Filter{}, journalfs.JSONLines))
		return text.String()
	}
	for _, moved := range []bool{false, true} {
		now := noon
		opts := &journalfs.Options{Clock: func() time.Time { return now }}
		f := simulated(t, opts)
		f.record(byZoe(50))
		f.record(aboutZoe(51))
		archive := exportOf(f)
		f.trim(2)
		if moved {
			trimmed := exportOf(f)
			f = simulated(t, opts)
			f.importText(trimmed, journalfs.ImportOptions{})
		}
		now = time.Unix(60, 0)
		require.NoError(t, errorOf(f.Erase(t.Context(), "user:zoe")))

		whole := simulated(t, atNoon())
		whole.importText(archive, journalfs.ImportOptions{})
		report, _ := whole.importText(exportOf(f), journalfs.ImportOptions{})
		assert.Equal(t, journalfs.Erased{Removed: 1, Cleared: 1}, report.Erased)
	}
}
