package catalog

import (
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/keys"
)

// newLargeFolder returns a catalog that knows of many keys in one folder.
func newLargeFolder(t *testing.T) (*fixture, []string) {
	x := newFixture(t, 1<<20, true)
	x.put("real")
	x.newest("real")
	names := numbered("", 5*stepsPerHold)
	x.addWithoutFiles("txt", 1, names...)
	return x, append(names, "real")
}

// churn adds, deletes and collects keys whenever long work lets go of the lock. It
// returns the keys that are live.
func (x *fixture) churn(names []string) (live *[]string) {
	live, round := new(slices.Clone(names)), 0
	x.onYield = func() {
		added := "new" + strconv.Itoa(round)
		x.addWithoutFiles("txt", 1, added)
		x.addWithoutFiles(keys.Deleted, 2, (*live)[0])
		require.NoError(x.t, x.Gone(disk.Version{Key: key((*live)[1]), Time: 1, Ext: "txt"}))
		*live = append((*live)[2:], added)
		round++
	}
	return live
}

func TestWritesGoOnDuringASortAndCount(t *testing.T) {
	x, names := newLargeFolder(t)
	x.get("real")
	x.addWithoutFiles("txt", 3, "700")
	live := x.churn(names)
	found := x.search(Range{})
	assert.Contains(t, found, "new3")
	assert.Equal(t, slices.Sorted(slices.Values(*live)), found)

	versions, err := x.Versions(t.Context(), key("700"))
	require.NoError(t, err)
	assert.Len(t, versions, 2)
	x.get("real")
	assert.Equal(t, 1, x.opens, "the value has stayed in the cache")
}

func TestWritesGoOnDuringASnapshotWhichIsOfOneMoment(t *testing.T) {
	for _, prefix := range []string{"", "1"} {
		x, names := newLargeFolder(t)
		x.search(Range{Deleted: true})
		live := x.churn(slices.DeleteFunc(names, func(name string) bool { return name[:len(prefix)] != prefix }))
		feed := x.Subscribe(Range{Class: "c", Prefix: prefix})
		var found []string
		require.NoError(t, feed.Snapshot(t.Context(), func(versions []disk.Version) {
			if v := versions[len(versions)-1]; v.Live() {
				found = append(found, v.Name)
			}
		}))
		assert.Contains(t, *live, "new0")
		want := slices.DeleteFunc(*live, func(name string) bool { return name[:len(prefix)] != prefix })
		assert.Equal(t, slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(found)))
		assert.False(t, feed.hasBacklog())
		feed.Close()
	}
}

func TestASnapshotOfAPrefixLooksAtNothingElse(t *testing.T) {
	x, _ := newLargeFolder(t)
	for _, name := range numbered("folder", 2*stepsPerHold) {
		x.addWithoutFiles("txt", 1, name+"/k")
	}
	x.put("really/k")
	snapshot := func() (count int) {
		feed := x.Subscribe(Range{Class: "c", Prefix: "real"})
		defer feed.Close()
		require.NoError(t, feed.Snapshot(t.Context(), func([]disk.Version) { count++ }))
		return count
	}
	assert.Equal(t, 2, snapshot())
	x.onYield = func() { assert.Fail(t, "it has visited a thousand entries") }
	assert.Equal(t, 2, snapshot())
}

func TestAFolderWithoutTombstonesIsSortedOnce(t *testing.T) {
	x, names := newLargeFolder(t)
	x.search(Range{})
	x.onYield = func() { assert.Fail(t, "it is being sorted again") }
	x.search(Range{Deleted: true})
	x.delete("real")
	assert.Len(t, x.search(Range{Deleted: true}), len(names))
	assert.Len(t, x.search(Range{}), len(names)-1)
}

func TestWritesGoOnWhileAListingIsCompared(t *testing.T) {
	x := newFixture(t, 0, true)
	names := numbered("", stepsPerHold)
	x.put(names...)
	x.newest("0")
	x.MarkStale(class)
	x.onYield = func() {
		x.onYield = nil
		x.put("new")
		x.delete("0")
	}
	assert.False(t, x.newest("0").Live())
	assert.True(t, x.newest("new").Live())
}
