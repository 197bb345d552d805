package gc

import (
	"errors"
	"math"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
)

// Retention says which versions of a class's keys are kept. A version stays if
// any of Versions, For and All keeps it. The zero value keeps the newest only.
type Retention struct {
	Versions int           // keep this many of the newest; a tombstone counts as one
	For      time.Duration // keep a version this long after it was superseded
	All      bool          // keep everything

	// Expire makes a key absent this long after its last write. GC then removes
	// all its versions, whatever the other fields say.
	Expire time.Duration
	// Permanent rules out Expire for good. The journal sets it on its class.
	Permanent bool
}

// ErrRetention means that a [Retention] is not allowed.
var ErrRetention = errors.New("invalid retention")

// later is t plus d, without overflow.
func later(t int64, d time.Duration) int64 { return t + min(int64(d), math.MaxInt64-max(t, 0)) }

func (r Retention) negative() bool { return r.Versions < 0 || r.For < 0 || r.Expire < 0 }

func (r Retention) expired(v disk.Version, now int64) bool {
	return r.Expire > 0 && now >= later(v.Time, r.Expire)
}

// verdict is what retention makes of one key.
type verdict struct {
	garbage int   // how many of the oldest versions may go; all, if the key may
	until   int64 // when the last of those stopped being current
	recheck int64 // when time alone will change the verdict; 0 for never
}

// judge takes a key's versions, oldest first.
func (r Retention) judge(versions []disk.Version, now int64) (v verdict) {
	newest := versions[len(versions)-1]
	if r.expired(newest, now) {
		return verdict{garbage: len(versions), until: later(newest.Time, r.Expire)}
	}
	if r.Expire > 0 {
		v.recheck = later(newest.Time, r.Expire)
	}
	if r.All {
		return v
	}
	candidates := max(0, len(versions)-max(r.Versions, 1))
	if newest.Tombstone() && candidates == len(versions)-1 {
		candidates++ // it has nothing left to hide
	}
	for ; v.garbage < candidates; v.garbage++ {
		superseded := versions[min(v.garbage+1, len(versions)-1)].Time
		if due := later(superseded, r.For); r.For > 0 && now < due {
			if v.recheck == 0 || due < v.recheck {
				v.recheck = due
			}
			break
		}
		v.until = superseded
	}
	return v
}
