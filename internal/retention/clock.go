package retention

import (
	"math"
	"slices"
	"time"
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
	// Behind, if it is not nil, covers writes since the clock fell behind. Its To is unset,
	// and its SetAt is the time that the clock must reach again.
	Behind      *Correction  `json:"behind,omitzero"`
	Unset       bool         `json:"unset,omitzero"` // during Behind, the clock has shown a time before EarliestTime
	Corrections []Correction `json:"corrections,omitzero"`

	lastTime func() int64 // the store's
}

// Correction says that the versions dated after From, up to To, count as written at SetAt.
type Correction struct {
	From  timestamp `json:"from"`
	To    timestamp `json:"to,omitzero"`
	SetAt timestamp `json:"set_at"`
}

const maxCorrections = 64

// writtenAt returns the time from which a version's age counts. The Clock may be nil.
func (c *Clock) writtenAt(t, now int64) int64 {
	if c == nil {
		return t
	}
	if b := c.Behind; b != nil && now >= int64(b.SetAt) && int64(b.From) < t && t <= c.lastTime() {
		return max(t, now) // the clock has been set, and no writer has recorded that yet
	}
	for _, correction := range slices.Backward(c.Corrections) {
		if int64(correction.From) < t && t <= int64(correction.To) {
			return max(t, int64(correction.SetAt))
		}
	}
	return t
}

// MustSetBack reports whether the store's last time came from a clock that was ahead.
func MustSetBack(now, lastTime int64) bool {
	return now >= EarliestTime && Later(now, ClockTolerance) < lastTime
}

// Observe returns the record as it must be before a write at the time now, or nil if it
// needs no change.
func (c *Clock) Observe(now, lastTime int64) *Clock {
	trusted := timestamp(max(lastTime, EarliestTime))
	next := *c
	switch b := c.Behind; {
	case now < EarliestTime && (b == nil || b.SetAt > trusted):
		next.Behind, next.Unset = &Correction{From: timestamp(lastTime), SetAt: trusted}, true
	case now < EarliestTime && !c.Unset:
		next.Unset = true
	case MustSetBack(now, lastTime) && (b == nil || int64(b.From) >= now):
		// Either clock may be the wrong one. If it is this one, it will jump forward again.
		next.Behind = &Correction{From: timestamp(now - 1), SetAt: trusted}
		next.Corrections = slices.DeleteFunc(slices.Clone(c.Corrections), func(c Correction) bool { return int64(c.To) >= now })
		for i := range next.Corrections {
			next.Corrections[i].SetAt = min(next.Corrections[i].SetAt, timestamp(now))
		}
	case b != nil && now >= int64(b.SetAt):
		next.Behind, next.Unset = nil, false
		if (c.Unset || now > Later(lastTime, ClockTolerance)) && lastTime > int64(b.From) {
			kept := slices.Clip(c.Corrections[max(0, len(c.Corrections)+1-maxCorrections):])
			next.Corrections = append(kept, Correction{b.From, timestamp(lastTime), timestamp(now)})
		}
	default:
		return nil
	}
	return new(next)
}
