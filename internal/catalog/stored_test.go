package catalog

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/disk"
)

// newLargeFixture returns a catalog whose class has some keys, and keeps their names on disk.
func newLargeFixture(t *testing.T, cacheSize int64, names ...string) *fixture {
	x := newFixture(t, cacheSize, true)
	x.large = true
	if tracker, err := x.dir.FS.Track(x.dir.Root); errors.Is(err, errors.ErrUnsupported) {
		t.Skip("this file system has no stored listings")
	} else {
		require.NoError(t, err)
		tracker.Close()
	}
	x.put(names...)
	x.newest("absent")
	require.NotNil(t, x.find(class).stored)
	require.Empty(t, x.find(class).entries)
	return x
}

func TestSearchesMergeStoredNamesWithChanges(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	anyName := func() string { return fmt.Sprint(rng.IntN(300)) + []string{"", "", "", "!", "/k", "0"}[rng.IntN(6)] }
	live := map[string]bool{}
	for range 400 {
		live[anyName()] = true
	}
	x := newLargeFixture(t, 1<<20, slices.Collect(maps.Keys(live))...)
	for range 400 {
		switch name := anyName(); rng.IntN(12) {
		case 0:
			x.MarkStale(class)
		case 1, 2, 3:
			x.delete(name)
			live[name] = false
		case 4, 5, 6:
			versions, err := x.Versions(t.Context(), key(name))
			require.NoError(t, err)
			x.collect(versions...)
			delete(live, name)
		default:
			x.put(name)
			live[name] = true
		}
		name := anyName()
		require.Equal(t, live[name], x.newest(name).Live())
		r := Range{Prefix: anyName()[:rng.IntN(2)], After: []string{"", anyName()}[rng.IntN(2)], Reverse: rng.IntN(2) == 0, Deleted: rng.IntN(2) == 0}
		want := slices.DeleteFunc(slices.Sorted(maps.Keys(live)), func(name string) bool { return !r.Holds(name) || !live[name] && !r.Deleted })
		if r.Reverse {
			slices.Reverse(want)
		}
		require.Equal(t, strings.Join(want, " "), strings.Join(x.search(r), " "), "%+v", r)
	}
	require.NotNil(t, x.find(class).stored)
}

func TestReadsOfStoredNamesLeaveOnlyWhatIsCached(t *testing.T) {
	names := numbered("k", spareLoaded+1000)
	x := newLargeFixture(t, 100*(valueOverhead+entryOverhead+8), names...)
	changed := x.put("k0")[0]
	for _, name := range names {
		require.Equal(t, "v", x.get(name))
	}
	require.Less(t, len(x.find(class).entries), spareLoaded+200)
	require.Equal(t, changed, x.newest("k0").Version)
	opens := x.opens
	x.get(names[len(names)-1])
	require.Equal(t, opens, x.opens, "the value is cached")

	x.subscribe(Range{Class: "c"})
	require.Nil(t, x.find(class).stored)
	require.Len(t, x.find(class).entries, len(names))
	require.Equal(t, changed, x.newest("k0").Version)
}

func TestManyChangesAreFreedByLoadingAgain(t *testing.T) {
	x := newLargeFixture(t, 0, "k")
	x.mu.Lock()
	for _, name := range numbered("", maxChanged+1) {
		x.addVersion(disk.Version{Key: key(name), Time: 1, Ext: "txt"}, false)
	}
	x.mu.Unlock()
	require.True(t, x.newest("k").Live())
	require.Empty(t, x.find(class).entries)
}

func TestALaterListingReportsChangesByHand(t *testing.T) {
	x := newLargeFixture(t, 0, "kept", "removed")
	tail, err := x.NewTail()
	require.NoError(t, err)
	defer tail.Close()
	require.NoError(t, os.Rename(x.dir.Path(x.newest("removed").Version), x.dir.Path(disk.Version{Key: key("added"), Time: 1, Ext: "txt"})))
	x.MarkStale(class)
	require.Equal(t, []string{"added", "kept"}, x.search(Range{}))
	reported := map[string]bool{}
	for change, _, ok := tail.Next(); ok; change, _, ok = tail.Next() {
		reported[change.Name] = change.Live()
	}
	require.Equal(t, map[string]bool{"added": true, "removed": false}, reported)
}

func TestDamageToStoredNamesInUseChangesNoAnswer(t *testing.T) {
	names := numbered("k", 1000)
	slices.Sort(names)
	last := names[len(names)-1]
	for name, check := range map[string]func(*fixture){
		"lookup": func(x *fixture) { require.True(t, x.newest(last).Live()) },
		"search": func(x *fixture) { require.Equal(t, names, x.search(Range{})) },
		"write": func(x *fixture) {
			x.put(last)
			versions, err := x.Versions(t.Context(), key(last))
			require.NoError(t, err)
			require.Len(t, versions, 2)
		},
		"condition": func(x *fixture) {
			_, err := x.NewestInLog(new(View), 0, []disk.Key{key(last)})
			require.ErrorIs(t, err, ErrStale)
		},
		"feed": func(x *fixture) { require.Len(t, x.subscribe(Range{Class: "c"}).Newest(), len(names)) },
	} {
		t.Run(name, func(t *testing.T) {
			x := newLargeFixture(t, 0, names...)
			require.NoError(t, os.Truncate(string(x.dir.Listing(class)), 4*4096))
			check(x)
		})
	}
}

func TestAnIdleFolderForgetsNamesThatHaveComeAndGone(t *testing.T) {
	x := newLargeFixture(t, 0, "k")
	x.mu.Lock()
	f := x.find(class)
	for _, name := range numbered("", maxChanged+1) {
		id := idOf(disk.Version{Time: 1, Ext: "txt"})
		f.add(name, id)
		f.remove(name, id)
	}
	x.mu.Unlock()
	x.EvictIdle()
	require.LessOrEqual(t, f.stored.changed.Len(), 1)
	require.True(t, x.newest("k").Live())
}

func TestAnIdleFolderForgetsNamesThatEventsHaveLoaded(t *testing.T) {
	names := numbered("k", spareLoaded+1)
	x := newLargeFixture(t, 0, names...)
	x.mu.Lock()
	for _, name := range names {
		x.find(class).entry(name)
	}
	x.mu.Unlock()
	x.EvictIdle()
	require.Empty(t, x.find(class).entries)
}
