package journalfs

import (
	"context"
	"errors"
	"iter"

	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
	"github.com/fsjournal/fsjournal/journalfs/internal/totals"
)

// Total counts the activities that are not cancelled, and sums their quantities.
type Total struct {
	Group           string // empty for the whole, and for activities without an object
	Count, Quantity int64
}

// Grouping is a string that names a way to divide totals.
type Grouping = totals.Grouping

// The groupings. The last four are periods.
const (
	ByMember = totals.ByMember
	ByObject = totals.ByObject
	ByVerb   = totals.ByVerb
	ByHour   = totals.ByHour  // named by its start, like 2027-01-02T14:00:00+01:00
	ByDay    = totals.ByDay   // named like 2027-01-02
	ByWeek   = totals.ByWeek  // from Monday to Sunday, and named as in ISO 8601, like 2027-W01
	ByMonth  = totals.ByMonth // named like 2027-01
)

// Breakdown says how [Journal.Groups] divides totals.
//
//	By   []Grouping     // at most one of them is a period
//	Zone *time.Location // whose clocks the period follows; nil means UTC
type Breakdown = totals.Breakdown

// Group is the total of one group of a [Breakdown].
//
//	Names           []string  // one for each grouping; that of no object is empty
//	Start, End      time.Time // the period is [Start, End); they are zero without one
//	Count, Quantity int64
type Group = totals.Group

// Totals returns the total of the activities that match. The filter's After
// applies to the position at which an activity was recorded; its Limit and
// Reverse have no effect. If a trimmed activity might match, it fails with
// [ErrTrimmed]; set After or Since to leave those out. For a [Gap], only Since does that.
func (j *Journal) Totals(ctx context.Context, f Filter) (Total, error) {
	for g, err := range j.Groups(ctx, f, Breakdown{}) {
		return Total{Count: g.Count, Quantity: g.Quantity}, err
	}
	return Total{}, nil
}

// TotalsBy returns [Journal.Groups] for one grouping in UTC, as a list.
func (j *Journal) TotalsBy(ctx context.Context, f Filter, by Grouping) ([]Total, error) {
	list := []Total{}
	for g, err := range j.Groups(ctx, f, Breakdown{By: []Grouping{by}}) {
		if err != nil {
			return nil, err
		}
		list = append(list, Total{g.Names[0], g.Count, g.Quantity})
	}
	return list, nil
}

// Groups yields [Journal.Totals] for each group that has any activity, and stops after an error. All are summed
// from one snapshot before the first is yielded.
//
// Periods come in order, and other groups by falling quantity. A grouping that is named before a period is in order
// of name, so that ByMember and ByDay give one member's days after another's. The filter's Reverse and Limit apply
// to the groups, so a Limit of 10 gives the top ten.
//
// Memory is bounded. Groups beyond some 50,000 are sorted in the system's temporary folder.
func (j *Journal) Groups(ctx context.Context, f Filter, b Breakdown) iter.Seq2[Group, error] {
	return func(yield func(Group, error) bool) {
		if err := j.checkNoGap(ctx, f); err != nil {
			yield(Group{}, err)
			return
		}
		err := totals.Each(ctx, j.store, f, b, totals.Memory, func(g Group) error {
			if !yield(g, nil) {
				return segment.ErrStop
			}
			return nil
		})
		if err != nil && !errors.Is(err, segment.ErrStop) {
			yield(Group{}, err)
		}
	}
}
