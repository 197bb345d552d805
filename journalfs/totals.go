package journalfs

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"
)

const secondsPerDay = 24 * 60 * 60

// Grouping is a way to divide totals.
type Grouping string

// The groupings. A day is one in UTC, named as 2027-01-02.
const (
	ByMember Grouping = "member"
	ByObject Grouping = "object"
	ByVerb   Grouping = "verb"
	ByDay    Grouping = "day"
)

// Total counts activities that have not been cancelled, and sums their quantities.
type Total struct {
	Group           string // empty for the whole, and for activities without an object
	Count, Quantity int64
}

// Totals returns the total of the activities that match. The filter's After
// applies to the position at which an activity was recorded; its Limit and
// Reverse have no effect.
func (j *Journal) Totals(ctx context.Context, f Filter) (Total, error) {
	totals, err := j.tally(ctx, f, "")
	if err != nil || len(totals) == 0 {
		return Total{}, err
	}
	return totals[0], nil
}

// TotalsBy returns [Journal.Totals] for each group that has any activity: days
// in order, others by falling quantity. The filter's Reverse and Limit apply to
// this list, so a Limit of 10 gives the top ten.
func (j *Journal) TotalsBy(ctx context.Context, f Filter, by Grouping) ([]Total, error) {
	if !slices.Contains([]Grouping{ByMember, ByObject, ByVerb, ByDay}, by) {
		return nil, badArgument("totals are grouped by member, object, verb or day, not by %q", by)
	}
	totals, err := j.tally(ctx, f, by)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(totals, func(a, b Total) int {
		if by != ByDay && a.Quantity != b.Quantity {
			return cmp.Compare(b.Quantity, a.Quantity)
		}
		return strings.Compare(a.Group, b.Group)
	})
	if f.Reverse {
		slices.Reverse(totals)
	}
	if f.Limit > 0 && f.Limit < len(totals) {
		totals = totals[:f.Limit]
	}
	return totals, nil
}

func (j *Journal) tally(ctx context.Context, f Filter, by Grouping) ([]Total, error) {
	q, err := f.compile()
	if err != nil {
		return nil, err
	}
	q.reverse = false
	var t *tally
	err = j.withView(ctx, func(v *view) error {
		t = &tally{view: v, query: &q, by: by, groups: map[string]*Total{}, days: map[int64]*Total{}}
		return t.run(ctx)
	})
	if err != nil {
		return nil, err
	}
	totals := make([]Total, 0, len(t.groups))
	for _, total := range t.groups {
		if total.Count != 0 {
			totals = append(totals, *total)
		}
	}
	return totals, nil
}

// tally sums one view. A cancellation matches whenever its activity does, so
// subtracting it leaves that activity out.
type tally struct {
	view   *view
	query  *query
	by     Grouping
	groups map[string]*Total
	days   map[int64]*Total
}

func (t *tally) run(ctx context.Context) error {
	q := t.query
	add := func(e *Entry) error { return t.addEntry(ctx, e) }
	// An index has members and objects only as hashes.
	needLines := q.member != "" || q.object != "" || t.by == ByMember || t.by == ByObject
	for p := range t.view.packsFor(q) {
		r, err := p.reader(ctx)
		switch {
		case err != nil:
		case needLines:
			err = r.scan(ctx, q, add)
		case t.by != ByDay && q.after == 0 && r.within(q):
			t.addSummary(&r)
		default:
			err = t.addRows(ctx, &r)
		}
		if err != nil {
			return err
		}
	}
	return t.view.scanRecent(ctx, q, add)
}

func (t *tally) addSummary(r *packReader) {
	for _, verb := range r.index.Verbs {
		if t.query.verbs.match(verb.Name) {
			total := t.groupOf(&Activity{Verb: verb.Name}, 0)
			total.Count += verb.Count
			total.Quantity += verb.Quantity
		}
	}
}

func (t *tally) addRows(ctx context.Context, r *packReader) error {
	rows, err := r.rows(t.query)
	if err != nil {
		return err
	}
	for _, row := range rows {
		delta := r.index.Delta(row)
		if delta > 0 || t.query.after == 0 {
			t.groupOf(&Activity{Verb: r.index.Verbs[r.index.Verb(row)].Name}, r.index.Time(row)).add(delta)
			continue
		}
		e, err := r.entry(row)
		if err == nil {
			err = t.addEntry(ctx, e)
		}
		if err != nil {
			return err
		}
	}
	return cmp.Or(r.err(), ctx.Err())
}

func (t *tally) addEntry(ctx context.Context, e *Entry) error {
	if e.Kind == Cancelled && t.query.after > 0 {
		h, err := t.view.lookup(ctx, e.Key)
		if err != nil || h.recorded == nil || h.recorded.Position <= t.query.after {
			return err // its activity was never added
		}
	}
	t.groupOf(&e.Activity, e.OccurredAt.Unix()).add(e.Delta())
	return nil
}

func (t *tally) groupOf(a *Activity, unix int64) *Total {
	switch t.by {
	case ByMember:
		return t.named(a.Member)
	case ByObject:
		return t.named(a.Object)
	case ByVerb:
		return t.named(a.Verb)
	case ByDay:
		total := t.days[unix/secondsPerDay]
		if total == nil {
			total = t.named(time.Unix(unix, 0).UTC().Format(time.DateOnly))
			t.days[unix/secondsPerDay] = total
		}
		return total
	}
	return t.named("")
}

func (t *tally) named(group string) *Total {
	total := t.groups[group]
	if total == nil {
		total = &Total{Group: strings.Clone(group)} // or it would keep its whole line alive
		t.groups[total.Group] = total
	}
	return total
}

func (t *Total) add(delta int64) {
	t.Count += int64(cmp.Compare(delta, 0))
	t.Quantity += delta
}
