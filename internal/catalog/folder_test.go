package catalog

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/disk"
)

func TestSortingALargeFolderKeepsEveryVersion(t *testing.T) {
	f := &folder{entries: map[string]*entry{}}
	at := func(time int) stamp { return stampOf(disk.Version{Time: int64(time), Ext: "txt"}) }
	for i := range scattered {
		f.add(strconv.Itoa(i), at(i))
	}
	f.add("7", at(-1))
	f.addSubfolder("7")
	f.sort(liveNames)

	f.remove("8", at(8))
	assert.Equal(t, scattered, f.sorted[liveNames].Len())
	assert.Len(t, f.entries["7"].versions(disk.Key{}), 2)
	f.sorted[liveNames].Scan(func(e *entry) bool {
		if f.entries[e.name] != e || !e.subfolder() && strconv.FormatInt(e.time, 10) != e.name {
			require.Fail(t, "an entry has changed", e.name)
		}
		return true
	})
}
