// Package retention holds each class's settings, and the rules that follow from them:
// whether a key has a value, and which of its versions are garbage.
//
// The settings are stored in the directory, so all processes obey the same ones.
package retention

import (
	"math"
	"time"

	"github.com/fsjournal/fsjournal/gc"
	"github.com/fsjournal/fsjournal/internal/disk"
)

// Later returns t plus d, without overflow.
func Later(t int64, d time.Duration) int64 { return t + min(int64(d), math.MaxInt64-max(t, 0)) }

func negative(r gc.Retention) bool { return r.Versions < 0 || r.For < 0 || r.Expire < 0 }

func (p Policy) expired(v disk.Version, now int64) bool {
	return p.Expire > 0 && now >= Later(v.Time, p.Expire)
}

// Live reports whether a key whose newest version is v has a value. It asks for the
// time only if the class has an expiry.
func (p Policy) Live(v disk.Version, now func() int64) bool {
	return v.Live() && (p.Expire == 0 || !p.expired(v, now()))
}

// Verdict is what retention makes of one key.
type Verdict struct {
	Garbage int   // how many of the oldest versions may go; all, if the key may
	Until   int64 // when the last of those stopped being current
	Recheck int64 // when time alone will change the verdict; 0 for never
}

// Judge applies the policy to a key's versions, oldest first.
func (p Policy) Judge(versions []disk.Version, now int64) (v Verdict) {
	newest := versions[len(versions)-1]
	if p.expired(newest, now) {
		return Verdict{Garbage: len(versions), Until: Later(newest.Time, p.Expire)}
	}
	if p.Expire > 0 {
		v.Recheck = Later(newest.Time, p.Expire)
	}
	if p.All {
		return v
	}
	candidates := max(0, len(versions)-max(p.Versions, 1))
	if newest.Tombstone() && candidates == len(versions)-1 {
		candidates++ // it has nothing left to hide
	}
	for ; v.Garbage < candidates; v.Garbage++ {
		superseded := versions[min(v.Garbage+1, len(versions)-1)].Time
		if due := Later(superseded, p.For); p.For > 0 && now < due {
			if v.Recheck == 0 || due < v.Recheck {
				v.Recheck = due
			}
			break
		}
		v.Until = superseded
	}
	return v
}

// Policy is a class's retention, and how far back that has been in force.
type Policy struct {
	gc.Retention
	since int64 // what was current before this time may have gone under other rules
}

// HistoryIntact reports whether GC must have left what was current at time t, given
// the newest surviving version up to t, if any, and how many are newer.
func (p Policy) HistoryIntact(v disk.Version, newer int, t, now int64) bool {
	found := v.Ext != ""
	if found && (newer == 0 || v.Time == t) {
		return true
	}
	return t >= p.since && (found || p.Expire == 0) &&
		(p.All || p.For > 0 && Later(t, p.For) >= now || found && newer < p.Versions)
}
