// Package retention holds each class's settings, and the rules that follow from them:
// whether a key has a value, and which of its versions are garbage.
//
// The settings are stored in the class's folder, so all processes obey the same ones, and
// they move with it.
package retention

import (
	"math"
	"time"

	"github.com/fsjournal/fsjournal/gc"
	"github.com/fsjournal/fsjournal/internal/disk"
)

func negative(r gc.Retention) bool { return r.Versions < 0 || r.For < 0 || r.Expire < 0 }

// Never is the deadline of a version that does not expire.
const Never = math.MaxInt64

// Deadline returns when a key expires whose newest version is v.
func (p Policy) Deadline(v disk.Version, now int64) int64 {
	written, deadline := p.clock.writtenAt(v.Time, now), int64(Never)
	lifetimes := [...]time.Duration{v.TTL, p.Expire, 0}
	if written <= p.expiredUpTo {
		lifetimes[2] = p.expiredAfter
	}
	for _, lifetime := range lifetimes {
		if lifetime > 0 {
			deadline = min(deadline, Later(written, lifetime))
		}
	}
	return deadline
}

// EarliestDeadline is [Policy.Deadline] without the corrections of the clock, which only put it off.
func (p Policy) EarliestDeadline(v disk.Version) int64 {
	p.clock = nil
	return p.Deadline(v, 0)
}

// RemainingTTL returns the TTL with which a version written at time t keeps v's own deadline.
func (p Policy) RemainingTTL(v disk.Version, t, now int64) time.Duration {
	if v.TTL == 0 {
		return 0
	}
	// A version from the future cannot have more left than its whole TTL.
	return min(v.TTL, max(1, time.Duration(Later(p.clock.writtenAt(v.Time, now), v.TTL)-t)))
}

// Expires reports whether keys of the class may expire without a TTL of their own.
func (p Policy) Expires() bool { return p.Expire > 0 || p.expiredAfter > 0 }

// FirstTime returns the earliest time that a new version may have, if it is not to have expired already.
func (p Policy) FirstTime() int64 {
	if p.expiredAfter == 0 {
		return math.MinInt64
	}
	return p.expiredUpTo + 1
}

// Live reports whether a key whose newest version is v has a value. It asks for the
// time only if the key can expire.
func (p Policy) Live(v disk.Version, now func() int64) bool {
	if !v.Live() || v.TTL == 0 && !p.Expires() {
		return v.Live()
	}
	t := now()
	return t < p.Deadline(v, t)
}

// Fixed returns a policy whose verdicts later writes do not change.
func (p Policy) Fixed() Policy {
	if p.clock != nil && p.clock.Behind != nil {
		clock, lastTime := *p.clock, p.clock.lastTime()
		clock.lastTime = func() int64 { return lastTime }
		p.clock = &clock
	}
	return p
}

// Same reports whether two policies have the same rules.
func (p Policy) Same(other Policy) bool {
	p.clock, p.absent = other.clock, other.absent
	return p == other
}

// KeepsHistory reports whether versions stay once they are superseded.
func (p Policy) KeepsHistory() bool { return p.All || p.For > 0 || p.Versions > 1 }

// Verdict is what retention makes of one key.
type Verdict struct {
	Garbage int   // how many of the oldest versions may go; all, if the key may
	Until   int64 // when the last of those stopped being current
	Recheck int64 // when time alone will change the verdict; 0 for never
	// Expired means that the newest version is a value that has expired. Unless it is
	// garbage, the history stays, and the key needs a tombstone.
	Expired bool
}

// Judge applies the policy to a key's versions, oldest first.
func (p Policy) Judge(versions []disk.Version, now int64) (v Verdict) {
	newest := versions[len(versions)-1]
	deadline, withoutTTL := p.Deadline(newest, now), newest
	withoutTTL.TTL = 0
	v.Expired = now >= deadline && newest.Live()
	// The class's expiry removes all versions. A key's own TTL is only a delete.
	if now >= deadline && (!p.KeepsHistory() || now >= p.Deadline(withoutTTL, now)) {
		v.Garbage, v.Until = len(versions), deadline
		return v
	}
	if now < deadline && deadline != Never {
		v.Recheck = deadline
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
		if due := Later(p.clock.writtenAt(superseded, now), p.For); p.For > 0 && now < due {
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

	// Versions written up to a time had expired, after some duration, when the expiry was lengthened.
	expiredUpTo  int64
	expiredAfter time.Duration

	clock  *Clock // the store's; may be nil
	absent bool   // the class has neither settings nor keys
}

// ExpiredBy reports whether the class's expiry has, at some time up to t, given up a key with these versions, oldest first.
func (p Policy) ExpiredBy(versions []disk.Version, t, now int64) bool {
	for i, v := range versions {
		v.TTL = 0
		if deadline := p.Deadline(v, now); deadline <= t && (i+1 == len(versions) || deadline <= versions[i+1].Time) {
			return true
		}
	}
	return false
}

// HistoryIntact reports whether GC must have left what was current at time t, given
// the newest surviving version up to t, if any, and how many are newer.
func (p Policy) HistoryIntact(v disk.Version, newer int, t, now int64) bool {
	found := v.Ext != ""
	if found && (newer == 0 || v.Time == t) {
		return true
	}
	return t >= p.since && (found || !p.Expires()) &&
		(p.All || p.For > 0 && Later(t, p.For) >= now || found && newer < p.Versions)
}
