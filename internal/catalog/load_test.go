package catalog

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// byHand makes a version's file, and returns the watcher's event for it.
func (x *fixture) byHand(name string) vfs.Event {
	path := x.dir.Path(disk.Version{Key: key(name), Time: 1, Ext: "txt"})
	require.NoError(x.t, os.WriteFile(path, nil, 0o600))
	return vfs.Event{Path: path, Op: vfs.Created}
}

func TestWhatHappensDuringAListingCounts(t *testing.T) {
	cases := map[string]struct {
		happen func(x *fixture, old disk.Version)
		want   []string
	}{
		"a write":      {func(x *fixture, _ disk.Version) { x.put("new") }, []string{"kept", "new", "old"}},
		"a new folder": {func(x *fixture, _ disk.Version) { x.put("a/b") }, []string{"a/b", "kept", "old"}},
		"a delete":     {func(x *fixture, _ disk.Version) { x.delete("old") }, []string{"kept"}},
		"a delete that is collected": {func(x *fixture, old disk.Version) {
			x.collect(old, x.delete("old")[0])
		}, []string{"kept"}},
		"a delete that another process collects": {func(x *fixture, old disk.Version) {
			x.dir.Page().TombstoneRemovals.Add(1)
			require.NoError(x.t, os.Remove(x.dir.Path(old)))
		}, []string{"kept"}},
		"a file made by hand": {func(x *fixture, _ disk.Version) {
			x.applyEvents([]vfs.Event{x.byHand("new")})
		}, []string{"kept", "new", "old"}},
		"a file removed by hand": {func(x *fixture, old disk.Version) {
			require.NoError(x.t, os.Remove(x.dir.Path(old)))
			x.applyEvents([]vfs.Event{{Path: x.dir.Path(old), Op: vfs.Removed}})
		}, []string{"kept"}},
		"lost events": {func(x *fixture, _ disk.Version) {
			x.byHand("new")
			x.applyEvents([]vfs.Event{{Op: vfs.Lost}})
		}, []string{"kept", "new", "old"}},
	}
	for name, c := range cases {
		for _, listing := range []string{"first", "second"} {
			t.Run(name+" during the "+listing, func(t *testing.T) {
				x := newFixture(t, 0, true)
				old := x.put("old", "kept")[0]
				if listing == "second" {
					x.search(Range{})
					x.MarkStale(class)
				}
				x.afterList = func() { c.happen(x, old) }
				assert.Equal(t, c.want, x.search(Range{}))
				assert.Nil(t, x.afterList)
			})
		}
	}
}

func TestAFeedHearsOnceOfAWriteDuringAListing(t *testing.T) {
	x := newFixture(t, 0, true)
	x.put("old")
	feed := x.subscribe(Range{Class: "c"})
	x.byHand("unannounced")
	x.MarkStale(class)
	x.afterList = func() { x.put("new") }
	var names []string
	for _, change := range x.take(feed) {
		names = append(names, change.Name)
	}
	assert.Equal(t, []string{"new", "unannounced"}, names)
}

func TestAFeedHearsOfTheKeysOfARemovedFolder(t *testing.T) {
	x := newFixture(t, 0, false)
	x.put("a/b/k")
	feed := x.subscribe(Range{Class: "c"})
	require.NoError(t, os.RemoveAll(x.dir.FolderPath(class.Child("a"))))
	x.MarkAllStale()
	assert.Empty(t, x.search(Range{}))
	x.EvictIdle()
	changes := x.take(feed)
	require.Len(t, changes, 1)
	assert.Equal(t, "a/b/k", changes[0].Name)
	assert.True(t, changes[0].Tombstone())
}
