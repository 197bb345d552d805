package segment

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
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
	Group           string
	Count, Quantity int64
}

// Totals sums the matching activities by group, in no order.
func (s *Store) Totals(ctx context.Context, f entry.Filter, by Grouping) ([]Total, error) {
	q, err := entry.Compile(f)
	if err != nil {
		return nil, err
	}
	q.Reverse = false
	var t *tally
	err = s.WithView(ctx, func(v *View) error {
		if err := v.Trimmed.CheckWhole(&q); err != nil {
			return err
		}
		q := q
		q.After = max(q.After, v.Trimmed.Through) // this leaves out the cancellations of trimmed activities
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
	view   *View
	query  *entry.Query
	by     Grouping
	groups map[string]*Total
	days   map[int64]*Total
}

func (t *tally) run(ctx context.Context) error {
	q := t.query
	add := func(e *entry.Entry) error { return t.addEntry(ctx, e) }
	// An index has members and objects only as hashes.
	needLines := q.Member != "" || q.Object != "" || t.by == ByMember || t.by == ByObject
	for p := range t.view.packsFor(q) {
		r, err := p.reader(ctx)
		switch {
		case err != nil:
		case needLines:
			err = r.scan(ctx, q, add)
		case t.by != ByDay && q.After == 0 && r.within(q):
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
		if t.query.Verbs.Match(verb.Name) {
			total := t.groupOf(&entry.Activity{Verb: verb.Name}, 0)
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
		if delta > 0 || t.query.After == 0 {
			t.groupOf(&entry.Activity{Verb: r.index.Verbs[r.index.Verb(row)].Name}, r.index.Time(row)).add(delta)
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

func (t *tally) addEntry(ctx context.Context, e *entry.Entry) error {
	if e.Kind == entry.Cancelled && t.query.After > 0 {
		h, err := t.view.Lookup(ctx, e.Key)
		if err != nil || h.Recorded == nil || h.Recorded.Position <= t.query.After {
			return err // its activity was never added
		}
	}
	t.groupOf(&e.Activity, e.OccurredAt.Unix()).add(e.Delta())
	return nil
}

func (t *tally) groupOf(a *entry.Activity, unix int64) *Total {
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
		total = &Total{Group: strings.Clone(group)} // a substring would keep the whole line in memory
		t.groups[total.Group] = total
	}
	return total
}

func (t *Total) add(delta int64) {
	t.Count += int64(cmp.Compare(delta, 0))
	t.Quantity += delta
}
