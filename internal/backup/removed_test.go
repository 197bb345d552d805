package backup

import (
	"bytes"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/wal"
)

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestAnIncrementsRemovalsAreNotHeldInMemory(t *testing.T) {
	const names = 8000
	var archive bytes.Buffer
	w, err := newArchiveWriter(&archive, header{Previous: "earlier"})
	require.NoError(t, err)
	removed := new(List)
	for i := range names {
		require.NoError(t, removed.put(fmt.Sprint("c/", i, strings.Repeat("x", 1000)), w.sum))
	}
	require.NoError(t, w.finish(wal.Past{}, removed))
	removed.Close()

	r, err := openArchive("archive", &archive)
	require.NoError(t, err)
	before, seen := liveHeap(), 0
	r.removed = func(string) error {
		seen++
		if seen == names {
			require.Less(t, liveHeap()-before, int64(1<<20))
		}
		return nil
	}
	require.NoError(t, r.readEntries(t.Context(), nil, filter(everything).withoutError))
	require.Equal(t, names, seen)
}
