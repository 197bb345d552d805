package collector

import (
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/gc"
	"github.com/fsjournal/fsjournal/internal/disk"
)

func names(keys map[disk.Key]struct{}) (names []string) {
	for _, k := range slices.SortedFunc(maps.Keys(keys), compareKeys) {
		names = append(names, k.Name)
	}
	return names
}

func TestOnlyChangesThatCanMakeGarbageAreQueued(t *testing.T) {
	withCollector(t, func(t *testing.T, x *fixture) {
		for rule, want := range map[gc.Retention][]string{
			{}:                             {"replaced"},
			{All: true}:                    {"replaced"}, // which may have a TTL
			{All: true, Expire: time.Hour}: {"new", "replaced"},
		} {
			x.retain(rule)
			_, err := x.settings.Of("c")
			require.NoError(t, err)
			x.queue.Note(key("new"), true)
			x.queue.Note(key("replaced"), false)
			assert.Equal(t, want, names(x.queue.take(false, 0)), rule)
		}
	})
}

func TestAPostponedKeyIsDueOnceAtItsEarliestTime(t *testing.T) {
	withCollector(t, func(t *testing.T, x *fixture) {
		for _, due := range []int64{30, 20, 40} {
			x.queue.postpone(key("k"), due)
		}
		x.queue.postpone(key("later"), 50)
		assert.Empty(t, x.queue.take(true, 19))
		assert.Empty(t, x.queue.take(false, 20), "only a full pass takes due keys")
		assert.Equal(t, []string{"k"}, names(x.queue.take(true, 20)))
		assert.Equal(t, []string{"later"}, names(x.queue.take(true, 99)))
	})
}

func TestAKeyThatIsGoneLosesItsDueTimeUnlessItReturns(t *testing.T) {
	withCollector(t, func(t *testing.T, x *fixture) {
		x.retain(gc.Retention{For: time.Hour})
		for _, name := range []string{"gone", "back"} {
			x.queue.postpone(key(name), 10)
			x.queue.Gone(key(name))
		}
		x.queue.Note(key("back"), false)
		x.queue.take(false, 0)
		x.queue.cancelGone()
		assert.Equal(t, []string{"back"}, names(x.queue.take(true, 10)))
	})
}

func TestAScanMakesUpForChangesThatWereNotQueued(t *testing.T) {
	withCollector(t, func(t *testing.T, x *fixture) {
		assert.True(t, x.queue.takeScan(), "the first scan")
		for i := range maxChangedIdle {
			x.queue.Note(key(strconv.Itoa(i)), false)
		}
		assert.False(t, x.queue.takeScan())
		x.queue.Note(key("one too many"), false)
		assert.True(t, x.queue.takeScan())
		assert.Len(t, x.queue.take(false, 10), maxChangedIdle)

		x.queue.postpone(key("due"), 10)
		x.queue.postpone(key("future"), 11)
		x.queue.Lost()
		assert.True(t, x.queue.takeScan())
		assert.Equal(t, []string{"due"}, names(x.queue.take(true, 99)), "the scan finds the other again")
	})
}
