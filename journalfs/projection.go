package journalfs

import (
	"context"
	"time"
)

// Projection derives state from the entries that match a filter, in order.
//
// What it keeps in its [State] commits together with its checkpoint, so each
// entry counts exactly once there. What it does elsewhere happens at least once.
type Projection struct {
	// Name is 1 to 64 of a-z, 0-9, '_', '.' and '-', a letter first.
	Name string
	// Version is for the application to change when Apply does. Like a change of
	// Filter, or of entries that were applied, that has the projection rebuilt.
	Version int
	// Filter may not set After, Reverse or Limit.
	Filter Filter
	// Apply takes one entry, which may be a cancellation: see [Entry.Delta].
	// If it fails, what it put in the State for that entry is dropped. It may
	// record activities, but must not erase or run its own projection.
	Apply func(ctx context.Context, s *State, e Entry) error
	// Reset begins a rebuild. It undoes the effect of activities that occurred
	// at or after since; for the zero Time, that of all, and s is already empty.
	// It may be nil if all state is in the State; every rebuild is then whole.
	Reset func(ctx context.Context, s *State, since time.Time) error
	// BatchSize is the most entries per commit. With zero, a batch ends only
	// after a second's work or when its changes grow large.
	BatchSize int
}

func (p *Projection) compile() (query, error) {
	if err := checkProjectionName(p.Name); err != nil {
		return query{}, err
	}
	if p.Apply == nil || p.BatchSize < 0 {
		return query{}, badArgument("projection %s needs an Apply, and a BatchSize that is not negative", p.Name)
	}
	if p.Filter.After != 0 || p.Filter.Reverse || p.Filter.Limit != 0 {
		return query{}, badArgument("the filter of projection %s sets After, Reverse or Limit", p.Name)
	}
	return p.Filter.compile()
}

func checkProjectionName(name string) error {
	if !isName(name) {
		return badArgument("the projection name %.70q %s", name, nameRule)
	}
	return nil
}

// CatchUp applies the entries past a projection's checkpoint, up to at least
// the present last one. It first finishes a rebuild that was interrupted, or
// that an erasure or a change calls for. One caller at a time runs a projection,
// across processes; the others wait. A failure of Apply is a [ProjectionError].
//
// A projection that has applied entries, and has neither a Reset nor state in the
// store, starts again only for a new Version. After other changes it goes on,
// and [Journal.Status] says that it needs a rebuild.
func (j *Journal) CatchUp(ctx context.Context, p Projection) error {
	return j.withRunner(ctx, &p, 0, (*runner).catchUp)
}

// Rebuild resets a projection and applies again the activities that occurred at
// or after since, or all for the zero Time, along with any that it had not yet
// seen. Readers get the old state until the new is complete. If it is
// interrupted, [Journal.CatchUp] resumes it, and Rebuild starts it over.
func (j *Journal) Rebuild(ctx context.Context, p Projection, since time.Time) error {
	return j.withRunner(ctx, &p, 0, func(r *runner, ctx context.Context) error {
		outdated, err := r.isOutdated(ctx)
		if err != nil {
			return err
		}
		if outdated || r.Outdated {
			since = time.Time{}
		}
		if err := r.beginRebuild(ctx, since); err != nil {
			return err
		}
		return r.catchUp(ctx)
	})
}
