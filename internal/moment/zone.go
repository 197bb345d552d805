package moment

import (
	"regexp"
	"strings"
	"time"
)

var namesZone = regexp.MustCompile(`(?i)\d:\d\d.*(?:Z|UTC|GMT|[+-]\d\d)`)

// IsLocal reports whether a text that [Parse] accepts is a date, or a date and time, that names no zone.
func IsLocal(text string) bool {
	text = strings.TrimSpace(text)
	return !unixSeconds.MatchString(text) && !namesZone.MatchString(text)
}

// InZone returns the first moment at which a zone's clocks show the date and time that clock has in UTC. If they
// skip that time, it returns the moment at which they do. [time.Date] leaves both cases open.
func InZone(clock time.Time, zone *time.Location) time.Time {
	const beyondAnyOffset = 24 * time.Hour
	for t := clock.Add(-beyondAnyOffset).In(zone); ; {
		_, offset := t.Zone()
		_, end := t.ZoneBounds()
		if !end.IsZero() && !end.After(t) { // ZoneBounds may end a leap year a day early
			end = end.Add(24 * time.Hour)
		}
		at := clock.Add(-time.Duration(offset) * time.Second).In(zone)
		switch {
		case at.Before(t):
			return t
		case end.IsZero() || at.Before(end):
			return at
		}
		t = end
	}
}
