package ui

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/journalfs"
)

const maxBars = 400

// chart is a bar for each period that has activities. Positions are percentages, so that the
// chart can take any width without stretching its text.
type chart struct {
	Period      journalfs.Grouping
	Measure     string
	Top         int64  // of the scale
	First, Last string // the names of those periods
	Cut         bool   // there are earlier periods
	Bars        []bar
}

type bar struct {
	X, Y, Width, Height string
	Label, Link         string
}

func drawChart(r *request, j *journalfs.Journal, filter journalfs.Filter, zone *time.Location) (chart, error) {
	c := chart{Period: journalfs.Grouping(r.Get("by")), Measure: "Activities"}
	if !slices.Contains([]journalfs.Grouping{"", journalfs.ByHour, journalfs.ByDay, journalfs.ByWeek, journalfs.ByMonth}, c.Period) {
		return c, fmt.Errorf("%w: the chart goes by hour, day, week or month", errBadRequest)
	}
	filter.Reverse = true
	latest := func(period journalfs.Grouping) ([]journalfs.Group, bool, error) {
		return firstRows(j.Groups(r.ctx, filter, journalfs.Breakdown{By: []journalfs.Grouping{period}, Zone: zone}), maxBars)
	}
	groups, cut, err := latest(cmp.Or(c.Period, journalfs.ByDay))
	if err == nil && c.Period == "" && len(groups) > 0 {
		c.Period = periodFor(groups[0].End.Sub(groups[len(groups)-1].Start), cut)
		if c.Period != journalfs.ByDay {
			groups, cut, err = latest(c.Period)
		}
	}
	if err != nil || len(groups) == 0 {
		return c, err
	}
	slices.Reverse(groups)
	c.Cut = cut
	c.layOut(r, groups)
	return c, nil
}

// periodFor chooses the period that divides a span into a readable number of bars.
func periodFor(span time.Duration, longer bool) journalfs.Grouping {
	switch days := span.Hours() / 24; {
	case longer || days > 400:
		return journalfs.ByMonth
	case days > 100:
		return journalfs.ByWeek
	case days > 3.5:
		return journalfs.ByDay
	}
	return journalfs.ByHour
}

func (c *chart) layOut(r *request, groups []journalfs.Group) {
	height := func(g journalfs.Group) int64 { return g.Count }
	if r.Get("show") == "quantity" {
		c.Measure, height = "Quantity", func(g journalfs.Group) int64 { return g.Quantity }
	}
	for _, g := range groups {
		c.Top = max(c.Top, height(g))
	}
	c.Top = roundUp(c.Top)
	first, last := groups[0], groups[len(groups)-1]
	c.First, c.Last = c.name(first), c.name(last)
	// Seconds, since a Duration ends at 292 years.
	span := float64(last.End.Unix() - first.Start.Unix())
	percent := func(share float64) string { return fmt.Sprintf("%.3f%%", 100*share) }
	for _, g := range groups {
		slot := float64(g.End.Unix()-g.Start.Unix()) / span
		width := min(max(0.8*slot, 0.002), 0.12)
		middle := float64(g.Start.Unix()-first.Start.Unix())/span + slot/2
		tall := max(float64(height(g))/float64(c.Top), 0.01)
		c.Bars = append(c.Bars, bar{
			X: percent(min(max(middle-width/2, 0), 1-width)), Width: percent(width), Y: percent(1 - tall), Height: percent(tall),
			Label: fmt.Sprintf("%s: count %s, quantity %s", c.name(g), count(g.Count), count(g.Quantity)),
			Link:  r.With("since", c.bound(g.Start), "until", c.bound(g.End), "by", ""),
		})
	}
}

func (c *chart) name(g journalfs.Group) string {
	if c.Period == journalfs.ByHour {
		return g.Start.Format("2006-01-02 15:04")
	}
	return g.Names[0]
}

// bound spells the start of a period for the filter's form.
func (c *chart) bound(t time.Time) string {
	if c.Period == journalfs.ByHour {
		return t.Format(time.RFC3339)
	}
	return t.Format(time.DateOnly)
}

// roundUp returns the least number from n on that has only one digit other than 0, or is 15 and zeros.
func roundUp(n int64) int64 {
	step := int64(1)
	for n/step >= 10 {
		step *= 10
	}
	if half := step + step/2; n > step && n <= half {
		return half
	}
	return max((n+step-1)/step*step, 1)
}
