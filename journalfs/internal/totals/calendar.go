package totals

import (
	"fmt"
	"math"
	"time"

	"github.com/fsjournal/fsjournal/internal/moment"
)

const (
	hour        = 60 * 60
	day         = 24 * hour
	firstMonday = 4 * day // of 1970
)

// period identifies an hour, day, week or month. A day, week or month is known by what the clock shows at its
// start, as if that were UTC. Clocks may show an hour twice, so that has its true start and the zone's offset.
type period struct{ start, offset int64 }

// calendar divides time into periods by a zone's clocks.
type calendar struct {
	unit Grouping
	zone *time.Location

	from, to, offset int64 // the zone's offset in the span that was last asked about
}

func (c *calendar) periodOf(unix int64) period {
	if unix < c.from || unix >= c.to {
		t := time.Unix(unix, 0).In(c.zone)
		_, offset := t.Zone()
		from, to := t.ZoneBounds()
		c.from, c.to, c.offset = from.Unix(), to.Unix(), int64(offset)
		if to.IsZero() {
			c.to = math.MaxInt64
		}
	}
	clock := unix + c.offset
	switch c.unit {
	case ByHour:
		return period{roundDown(clock, hour) - c.offset, c.offset}
	case ByDay:
		return period{start: roundDown(clock, day)}
	case ByWeek:
		return period{start: roundDown(clock-firstMonday, 7*day) + firstMonday}
	default:
		return period{start: roundDown(clock, day) - int64(time.Unix(clock, 0).UTC().Day()-1)*day}
	}
}

func roundDown(n, step int64) int64 { return n - (n%step+step)%step }

// describe returns a period's name, its start, and the start of the next.
func (c *calendar) describe(p period) (name string, start, end time.Time) {
	clock := time.Unix(p.start, 0).UTC()
	var next time.Time
	switch c.unit {
	case ByHour:
		return c.describeHour(p)
	case ByDay:
		name, next = clock.Format(time.DateOnly), clock.AddDate(0, 0, 1)
	case ByWeek:
		year, week := clock.ISOWeek()
		name, next = fmt.Sprintf("%d-W%02d", year, week), clock.AddDate(0, 0, 7)
	default:
		name, next = clock.Format("2006-01"), clock.AddDate(0, 1, 0)
	}
	return name, moment.InZone(clock, c.zone), moment.InZone(next, c.zone)
}

// describeHour allows for clocks that change within an hour, which leaves a part of it on either side.
func (c *calendar) describeHour(p period) (name string, start, end time.Time) {
	start, end = time.Unix(p.start, 0).In(c.zone), time.Unix(p.start+hour, 0).In(c.zone)
	_, change := start.ZoneBounds()
	if _, offset := start.Zone(); offset != int(p.offset) {
		start = change
	} else if change.After(start) && change.Before(end) {
		end = change
	}
	return start.Format(time.RFC3339), start, end
}
