package segment

import (
	"cmp"
	"context"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
)

// Detail says which fields of a [Part] are needed. The less is needed, the less is read.
type Detail int

// The levels of detail. An index has a total for each verb, and each entry's verb and time. It has members and
// objects only as hashes.
const (
	Verbs Detail = iota
	VerbsAndTimes
	WholeEntries
)

// Part is what one or more entries add to a total. A cancellation's Count and Quantity are negative.
type Part struct {
	Member, Object, Verb  string
	Time, Count, Quantity int64
}

// Sum calls add with parts that together make the total of the matching activities, until it fails. A
// cancellation matches whenever its activity does, so its part leaves that activity out.
func (v *View) Sum(ctx context.Context, q entry.Query, detail Detail, add func(*Part) error) error {
	if err := v.Trimmed.CheckWhole(&q); err != nil {
		return err
	}
	q.Reverse = false
	q.After = max(q.After, v.Trimmed.Through) // this leaves out the cancellations of trimmed activities
	s := &summer{view: v, query: &q, add: add}
	addEntry := func(e *entry.Entry) error { return s.addEntry(ctx, e) }
	for p := range v.packsFor(&q) {
		r, err := p.reader(ctx)
		switch {
		case err != nil:
		case detail == WholeEntries || q.Member != "" || q.Object != "":
			err = r.scan(ctx, &q, addEntry)
		case detail == Verbs && q.After == 0 && r.within(&q):
			err = s.addSummary(&r)
		default:
			err = s.addRows(ctx, &r)
		}
		if err != nil {
			return err
		}
	}
	return v.scanRecent(ctx, &q, addEntry)
}

type summer struct {
	view  *View
	query *entry.Query
	add   func(*Part) error
	part  Part // reused, to save allocations
}

func (s *summer) addSummary(r *packReader) error {
	for _, verb := range r.index.Verbs {
		if !s.query.Verbs.Match(verb.Name) {
			continue
		}
		s.part = Part{Verb: verb.Name, Count: verb.Count, Quantity: verb.Quantity}
		if err := s.add(&s.part); err != nil {
			return err
		}
	}
	return nil
}

func (s *summer) addRows(ctx context.Context, r *packReader) error {
	rows, err := r.rows(s.query)
	if err != nil {
		return err
	}
	for _, row := range rows {
		if err := s.addRow(ctx, r, row); err != nil {
			return err
		}
	}
	return cmp.Or(r.err(), ctx.Err())
}

func (s *summer) addRow(ctx context.Context, r *packReader, row int) error {
	delta := r.index.Delta(row)
	if delta > 0 || s.query.After == 0 {
		s.part = Part{Verb: r.index.Verbs[r.index.Verb(row)].Name, Time: r.index.Time(row)}
		return s.addDelta(delta)
	}
	e, err := r.entry(row)
	if err != nil {
		return err
	}
	return s.addEntry(ctx, e)
}

func (s *summer) addEntry(ctx context.Context, e *entry.Entry) error {
	if e.Kind == entry.Cancelled && s.query.After > 0 {
		h, err := s.view.Lookup(ctx, e.Key)
		if err != nil || h.Recorded == nil || h.Recorded.Position <= s.query.After {
			return err // its activity was never added
		}
	}
	s.part = Part{Member: e.Member, Object: e.Object, Verb: e.Verb, Time: e.OccurredAt.Unix()}
	return s.addDelta(e.Delta())
}

func (s *summer) addDelta(delta int64) error {
	s.part.Count, s.part.Quantity = int64(cmp.Compare(delta, 0)), delta
	return s.add(&s.part)
}
