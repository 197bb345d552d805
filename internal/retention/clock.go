package retention

import (
	"math"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
)

// Later returns t plus d, without overflow.
func Later(t int64, d time.Duration) int64 { return t + min(int64(d), math.MaxInt64-max(t, 0)) }

// ClockTolerance is how far a clock may be behind the store's last time before it
// counts as another clock, and how far it must jump to count as having been set.
const ClockTolerance = time.Minute

// EarliestTime is a time before this format existed. A clock that shows an earlier one
// has not been set.
var EarliestTime = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC).UnixNano()

// Clock records which versions were dated by a clock that was behind. Their age counts
// from when the clock was set, or they would all expire at that moment.
type Clock struct {
	// Behind, if it is not nil, covers writes since the clock fell behind. It has no To or SetAt.
	Behind      *Correction  `json:"behind,omitzero"`
	Unset       bool         `json:"unset,omitzero"` // during Behind, the clock has shown a time before EarliestTime
	Corrections []Correction `json:"corrections,omitzero"`

	lastTime func() int64 // the store's
}

// Correction says that a clock went back from WasAt to From, ran until To, and was then set
// to SetAt. The versions that were written meanwhile count as written at SetAt.
type Correction struct {
	WasAt timestamp `json:"was_at"`
	From  timestamp `json:"from"`
	To    timestamp `json:"to,omitzero"`
	SetAt timestamp `json:"set_at,omitzero"`
}

const maxCorrections = 64

// covers reports whether a version was written while the clock was behind; see [Policy.TimeAfter].
func (c Correction) covers(t int64) bool {
	return int64(c.From) < t && t <= int64(c.To) || int64(c.WasAt) < t && t <= Later(int64(c.WasAt), time.Second)
}

// pending returns the correction that a writer would record at the time now, if the clock
// has been set forward since it showed the time seen. A clock that merely runs on until it
// reaches WasAt was right, and the earlier one was ahead.
func (c *Clock) pending(now, seen int64) (Correction, bool) {
	b := c.Behind
	if b == nil || now < int64(b.WasAt) {
		return Correction{}, false
	}
	setBackBy := time.Duration(b.WasAt - b.From)
	jumped := c.Unset || now > Later(seen, max(ClockTolerance, setBackBy-ClockTolerance))
	return Correction{b.WasAt, b.From, timestamp(c.lastTime()), timestamp(now)}, jumped
}

// find returns the latest correction that matches, counting one that no writer has recorded
// yet. The Clock may be nil.
func (c *Clock) find(now int64, matches func(Correction) bool) (Correction, bool) {
	if c == nil {
		return Correction{}, false
	}
	if c.Behind != nil {
		if correction, ok := c.pending(now, c.lastTime()); ok && matches(correction) {
			return correction, true
		}
	}
	for _, correction := range slices.Backward(c.Corrections) {
		if matches(correction) {
			return correction, true
		}
	}
	return Correction{}, false
}

// writtenAt returns the time from which a version's age counts.
func (c *Clock) writtenAt(t, now int64) int64 {
	if correction, ok := c.find(now, func(c Correction) bool { return c.covers(t) }); ok {
		return max(t, int64(correction.SetAt))
	}
	return t
}

// TimeAfter returns the time for a version whose key's newest is at or after the present.
// While the clock is behind, one that can expire is dated just after WasAt. A correction
// could not otherwise tell it from its key's older versions.
func (p Policy) TimeAfter(newest int64, hasTTL bool) int64 {
	if p.clock != nil && p.clock.Behind != nil && !p.clock.Unset && (hasTTL || p.Expires()) {
		newest = max(newest, int64(p.clock.Behind.WasAt))
	}
	return newest + 1
}

// HorizonLost reports whether GC may have removed what was current at time t, although its
// horizon says otherwise. The horizon follows a clock that is set far back, which may prove wrong.
func (p Policy) HorizonLost(t, now int64) bool {
	lost := func(c Correction) bool {
		from, wasAt := int64(c.From), int64(c.WasAt)
		return from < t && t <= wasAt && disk.AfterSetBack(wasAt, from) != wasAt && (!p.All || p.Expires() || p.since > from)
	}
	_, found := p.clock.find(now, lost)
	return found
}

// MustSetBack reports whether the store's last time came from a clock that was ahead.
func MustSetBack(now, lastTime int64) bool {
	return now >= EarliestTime && Later(now, ClockTolerance) < lastTime
}

// Observe returns the record as it must be before a write at the time now, or nil if it
// needs no change. seen is the caller's previous reading of the clock, or zero.
func (c *Clock) Observe(now, seen int64) *Clock {
	lastTime := c.lastTime()
	trusted := timestamp(max(lastTime, EarliestTime))
	next := *c
	setAhead := func(c Correction) bool { return int64(c.WasAt) <= now && MustSetBack(now, int64(c.SetAt)) }
	switch b := c.Behind; {
	case now < EarliestTime && (b == nil || b.WasAt > trusted):
		next.Behind, next.Unset = &Correction{WasAt: trusted, From: timestamp(lastTime)}, true
	case now < EarliestTime && !c.Unset:
		next.Unset = true
	case MustSetBack(now, lastTime) && (b == nil || int64(b.From) >= now):
		// Either clock may be the wrong one. If it is this one, it will jump forward again.
		next.Behind = &Correction{WasAt: trusted, From: timestamp(now - 1)}
		next.Corrections = slices.DeleteFunc(slices.Clone(c.Corrections), func(c Correction) bool { return int64(c.To) >= now })
		for i := range next.Corrections {
			next.Corrections[i].SetAt = min(next.Corrections[i].SetAt, timestamp(now))
		}
	case b != nil && now >= int64(b.WasAt):
		next.Behind, next.Unset = nil, false
		if seen >= int64(b.WasAt) {
			seen = 0 // it is from before the clock fell behind, or after it was set
		}
		if correction, ok := c.pending(now, max(seen, lastTime)); ok && (!c.Unset || correction.To > correction.From) {
			next.Corrections = append(slices.Clip(c.Corrections[max(0, len(c.Corrections)+1-maxCorrections):]), correction)
		}
	case slices.ContainsFunc(c.Corrections, setAhead):
		// The clock was set too far, and has been corrected before anything was written.
		next.Corrections = slices.Clone(c.Corrections)
		for i, correction := range c.Corrections {
			if setAhead(correction) {
				next.Corrections[i].SetAt = timestamp(now)
			}
		}
	default:
		return nil
	}
	return new(next)
}
