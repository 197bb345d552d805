package journalfs

import (
	"cmp"
	"context"
	"errors"
)

// Observer hears of a new entry, recorded or cancelled, once it is durable.
// It runs in the goroutine that asked for the entry, with no lock held, so
// calls may overlap and come out of order. One that must see every entry, in
// order and despite crashes, should be a [Projection].
type Observer func(ctx context.Context, e Entry) error

// announce tells the observers of new entries, and brings the live projections
// up to them and to any duplicates. No failure stops the rest; the first of
// each observer is reported.
func (j *Journal) announce(ctx context.Context, requests []*request) error {
	failures := make([]error, len(j.observers))
	for _, r := range requests {
		if r.invalid != nil || r.refused != nil || !r.isNew {
			continue
		}
		for i, observe := range j.observers {
			failures[i] = cmp.Or(failures[i], observe(ctx, r.entry.clone()))
		}
	}
	if err := errors.Join(append(failures, j.advanceLiveFor(ctx, requests))...); err != nil {
		return &ObserverError{err}
	}
	return nil
}
