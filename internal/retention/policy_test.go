package retention

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/gc"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/keys"
)

func valueAt(t int64) disk.Version     { return disk.Version{Time: t, Ext: "txt"} }
func tombstoneAt(t int64) disk.Version { return disk.Version{Time: t, Ext: keys.Deleted} }
func clockAt(t int64) func() int64     { return func() int64 { return t } }

func TestLaterDoesNotOverflow(t *testing.T) {
	assert.Equal(t, int64(15), Later(10, 5))
	assert.Equal(t, int64(math.MaxInt64), Later(10, math.MaxInt64))
	assert.Equal(t, int64(math.MaxInt64-10), Later(-10, math.MaxInt64))
}

func TestAKeyIsLiveUntilItIsDeletedOrExpires(t *testing.T) {
	var lasting Policy
	assert.True(t, lasting.Live(valueAt(1), nil), "a class without expiry needs no clock")
	for _, v := range []disk.Version{{}, tombstoneAt(1), {Time: 1, Ext: keys.Moved}} {
		assert.False(t, lasting.Live(v, nil), v)
	}
	expiring := Policy{Retention: gc.Retention{Expire: 10, All: true}}
	assert.True(t, expiring.Live(valueAt(100), clockAt(109)))
	assert.False(t, expiring.Live(valueAt(100), clockAt(110)))
	assert.True(t, expiring.Live(valueAt(100), clockAt(5)), "the clock was set back")
}

func TestJudge(t *testing.T) {
	written := []disk.Version{valueAt(10), valueAt(20), valueAt(30)}
	deleted := []disk.Version{valueAt(10), valueAt(20), tombstoneAt(30)}
	for name, c := range map[string]struct {
		rule     gc.Retention
		versions []disk.Version
		now      int64
		want     Verdict
	}{
		"the default keeps the newest":     {gc.Retention{}, written, 40, Verdict{Garbage: 2, Until: 30}},
		"the default ignores the clock":    {gc.Retention{}, written, 0, Verdict{Garbage: 2, Until: 30}},
		"a deleted key goes whole":         {gc.Retention{}, deleted, 40, Verdict{Garbage: 3, Until: 30}},
		"a tombstone counts as a version":  {gc.Retention{Versions: 2}, deleted, 40, Verdict{Garbage: 1, Until: 20}},
		"a lone tombstone goes":            {gc.Retention{Versions: 2}, deleted[2:], 40, Verdict{Garbage: 1, Until: 30}},
		"all keeps everything":             {gc.Retention{All: true}, deleted, 40, Verdict{}},
		"age counts from the successor":    {gc.Retention{For: 15}, written, 34, Verdict{Recheck: 35}},
		"an old version goes on time":      {gc.Retention{For: 15}, written, 35, Verdict{Garbage: 1, Until: 20, Recheck: 45}},
		"either rule keeps a version":      {gc.Retention{For: 1, Versions: 2}, written, 99, Verdict{Garbage: 1, Until: 20}},
		"expiry overrides the other rules": {gc.Retention{Expire: 5, All: true}, written, 35, Verdict{Garbage: 3, Until: 35, Expired: true}},
		"the earlier recheck counts":       {gc.Retention{Expire: 5, For: 99}, written, 34, Verdict{Recheck: 35}},
	} {
		assert.Equal(t, c.want, Policy{Retention: c.rule}.Judge(c.versions, c.now), name)
	}
}

// randomKeys checks a property for many policies, histories and times.
func randomKeys(check func(p Policy, versions []disk.Version, now int64)) {
	r := rand.New(rand.NewPCG(1, 2))
	sometimes := func() time.Duration { return time.Duration(r.IntN(2) * r.IntN(20)) }
	for range 3000 {
		p := Policy{Retention: gc.Retention{Versions: r.IntN(4), For: sometimes(), All: r.IntN(8) == 0, Expire: sometimes()}}
		var versions []disk.Version
		var now int64
		for range 1 + r.IntN(5) {
			now += 1 + r.Int64N(6)
			versions = append(versions, []disk.Version{valueAt(now), valueAt(now), tombstoneAt(now)}[r.IntN(3)])
		}
		check(p, versions, now+r.Int64N(20))
	}
}

func TestTheNewestVersionOfALiveKeyIsNeverGarbage(t *testing.T) {
	randomKeys(func(p Policy, versions []disk.Version, now int64) {
		if p.Live(versions[len(versions)-1], clockAt(now)) {
			require.Less(t, p.Judge(versions, now).Garbage, len(versions), "%+v %v at %d", p, versions, now)
		}
	})
}

func TestAVerdictHoldsUntilItsRecheck(t *testing.T) {
	randomKeys(func(p Policy, versions []disk.Version, now int64) {
		verdict, last := p.Judge(versions, now), now+1000
		if verdict.Recheck != 0 {
			last = verdict.Recheck - 1
		}
		require.GreaterOrEqual(t, last, now)
		if verdict.Garbage < len(versions) {
			require.Equal(t, verdict.Garbage, p.Judge(versions, last).Garbage, "%+v %v at %d", p, versions, now)
		}
	})
}

// asOf returns the newest version up to a time, and how many are newer.
func asOf(versions []disk.Version, t int64) (v disk.Version, newer int) {
	i := slices.IndexFunc(versions, func(v disk.Version) bool { return v.Time > t })
	if i < 0 {
		i = len(versions)
	}
	if i > 0 {
		v = versions[i-1]
	}
	return v, len(versions) - i
}

func TestHistoryThatIsCalledIntactReadsAsBeforeGC(t *testing.T) {
	randomKeys(func(p Policy, versions []disk.Version, now int64) {
		left := versions[p.Judge(versions, now).Garbage:]
		for at := range now {
			before, _ := asOf(versions, at)
			after, newer := asOf(left, at)
			if p.HistoryIntact(after, newer, at, now) && (before.Live() || after.Live()) && before != after {
				t.Fatalf("%+v %v at %d: the value at %d was %v and is %v", p, versions, now, at, before, after)
			}
		}
	})
}

func TestHistoryIntact(t *testing.T) {
	const at, now = 50, 100
	for name, c := range map[string]struct {
		policy Policy
		found  disk.Version
		newer  int
		want   bool
	}{
		"the newest version":       {Policy{}, valueAt(40), 0, true},
		"a version at that moment": {Policy{}, valueAt(at), 3, true},
		"a gap is possible":        {Policy{}, valueAt(40), 1, false},
		"within the count":         {Policy{Retention: gc.Retention{Versions: 2}}, valueAt(40), 1, true},
		"beyond the count":         {Policy{Retention: gc.Retention{Versions: 2}}, valueAt(40), 2, false},
		"within the age":           {Policy{Retention: gc.Retention{For: 50}}, disk.Version{}, 1, true},
		"beyond the age":           {Policy{Retention: gc.Retention{For: 49}}, disk.Version{}, 1, false},
		"everything is kept":       {Policy{Retention: gc.Retention{All: true}, since: at}, disk.Version{}, 1, true},
		"other rules held then":    {Policy{Retention: gc.Retention{All: true}, since: at + 1}, valueAt(40), 1, false},
		"the key may have expired": {Policy{Retention: gc.Retention{All: true, Expire: 5}}, disk.Version{}, 1, false},
	} {
		assert.Equal(t, c.want, c.policy.HistoryIntact(c.found, c.newer, at, now), name)
	}
}
