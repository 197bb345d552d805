package catalog

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/keys"
)

// A writer logs a change that is not Unsure without asking whether the log has it.
func TestATombstoneInAFoldersFirstListingMayBeInTheLog(t *testing.T) {
	x := newFixture(t, 0, false)
	removed := x.put("removed")[0]
	feed := x.subscribe(Range{Class: "c"})
	require.NoError(t, x.dir.Place(disk.Version{Key: key("unlisted/k"), Time: 1, Ext: keys.Deleted}, nil))
	require.NoError(t, os.Remove(x.dir.Path(removed)))
	x.MarkAllStale()

	unsure := map[string]bool{}
	for _, change := range x.take(feed) {
		require.True(t, change.Tombstone())
		unsure[change.Name] = change.Unsure
	}
	require.Equal(t, map[string]bool{"unlisted/k": true, "removed": false}, unsure)
}
