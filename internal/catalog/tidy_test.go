package catalog

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/keys"
)

func TestAFeedKeepsOnlyItsOwnFolders(t *testing.T) {
	x := newFixture(t, 0, false)
	x.put("fed/k", "other/k")
	feed := x.subscribe(Range{Class: "c", Prefix: "fed/"})
	x.newest("other/k")
	x.newest("fed/absent/k")
	x.EvictIdle()
	assert.NotNil(t, x.find(class.Child("other")), "it is not idle yet")

	x.passTime(time.Hour)
	x.EvictIdle()
	assert.Nil(t, x.find(class.Child("other")))
	assert.Nil(t, x.find(class.Child("fed").Child("absent")))
	assert.Empty(t, x.take(feed), "its own keys would seem new, had they been freed")
}

func TestAFolderIsFreedWithItsLastKey(t *testing.T) {
	x := newFixture(t, 0, false)
	x.subscribe(Range{Class: "c"})
	x.collect(x.put("a/k")[0], x.delete("a/k")[0])
	assert.Nil(t, x.find(class.Child("a")))
}

func TestTidyLearnsWhatAnotherProcessHasCollected(t *testing.T) {
	x := newFixture(t, 0, false)
	x.put("kept")
	x.subscribe(Range{Class: "c"}) // and it is never read
	for _, v := range x.delete(numbered("", stepsPerHold+1)...) {
		require.NoError(t, os.Remove(x.dir.Path(v)))
	}
	x.passTime(time.Hour)
	x.EvictIdle()
	assert.Len(t, x.find(class).entries, 1)
}

// addWithoutFiles gives the catalog versions that have no files.
func (x *fixture) addWithoutFiles(ext string, at int64, names ...string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, name := range names {
		x.applyVersion(disk.Version{Key: key(name), Time: at, Ext: ext}, false)
	}
}

func TestAFolderShrinksAsItsKeysGo(t *testing.T) {
	x := newFixture(t, 0, true)
	x.put("kept")
	x.newest("kept")
	before := heapSize()
	func() {
		names := numbered("", 30_000)
		x.addWithoutFiles("txt", 1, names...)
		x.search(Range{})
		for i, name := range names {
			if i%blockSize != 0 {
				require.NoError(t, x.Gone(disk.Version{Key: key(name), Time: 1, Ext: "txt"}))
			}
		}
	}()
	assert.Less(t, heapSize()-before, int64(200<<10))
	assert.Len(t, x.search(Range{}), 1+(30_000+blockSize-1)/blockSize)
}

func TestAnUnreadFeedDropsKeysThatComeAndGo(t *testing.T) {
	x := newFixture(t, 0, true)
	x.put("known")
	feed := x.subscribe(Range{Class: "c"})
	x.delete("known")
	for _, name := range numbered("", 3*feedKeys) {
		x.addWithoutFiles("txt", 1, name)
		x.addWithoutFiles(keys.Deleted, 2, name)
	}
	x.put("new")
	changes := x.take(feed)
	assert.Less(t, len(changes), 2*feedKeys)
	assert.Equal(t, Gap("c"), changes[0])
	assert.Equal(t, "known", changes[1].Name)
	assert.Equal(t, "new", changes[len(changes)-1].Name)
}

func TestAWaitingFeedLooksLessOftenAtVeryManyUnwatchedFolders(t *testing.T) {
	x := newFixture(t, 0, false)
	for _, name := range numbered("", 10) {
		x.put(name + "/k")
	}
	feed := x.subscribe(Range{Class: "c"})
	require.Equal(t, 11, feed.unwatched)
	refreshes := func(take func(context.Context) ([]Change, error), unwatched int) bool {
		before := time.Now().Add(-time.Minute)
		feed.refreshed, feed.unwatched = before, unwatched
		_, err := take(t.Context())
		require.NoError(t, err)
		return feed.refreshed != before
	}
	require.True(t, refreshes(feed.Take, 10_000))
	require.False(t, refreshes(feed.Take, 100_000))
	require.True(t, refreshes(feed.Poll, 100_000))
}
