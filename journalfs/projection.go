package journalfs

import (
	"context"
	"errors"
	"slices"
	"time"
)

// Projection derives state from the entries that match a filter, in order.
//
// What it keeps in its [State] commits together with its checkpoint, so each
// entry counts exactly once there. What it does elsewhere happens at least once.
type Projection struct {
	// Name is 1 to 64 of a-z, 0-9, '_', '.' and '-', a letter first.
	Name string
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
// that an erasure calls for. One caller at a time runs a projection, across
// processes; the others wait. A failure of Apply is a [ProjectionError].
func (j *Journal) CatchUp(ctx context.Context, p Projection) error {
	return j.withRunner(ctx, &p, 0, (*runner).catchUp)
}

// Rebuild resets a projection and applies again the activities that occurred at
// or after since, or all for the zero Time, along with any that it had not yet
// seen. Readers get the old state until the new is complete. If it is
// interrupted, [Journal.CatchUp] resumes it, and Rebuild starts it over.
func (j *Journal) Rebuild(ctx context.Context, p Projection, since time.Time) error {
	return j.withRunner(ctx, &p, 0, func(r *runner, ctx context.Context) error {
		if err := r.beginRebuild(ctx, since); err != nil {
			return err
		}
		return r.catchUp(ctx)
	})
}

// LiveProjections catches projections up, and from then on keeps them current:
// each call that records or cancels through this Journal, even a duplicate,
// brings them up to its entry before it returns, and reports their failure as
// an [ObserverError]. Only one that another caller is rebuilding is left to that
// caller. A projection replaces an earlier one of the same name, and stays live
// even if this first catch-up fails.
func (j *Journal) LiveProjections(ctx context.Context, projections ...Projection) error {
	for _, p := range projections {
		if _, err := p.compile(); err != nil {
			return err
		}
	}
	for {
		old := j.live.Load()
		live := slices.Clone(j.liveProjections())
		for _, p := range projections {
			live = append(slices.DeleteFunc(live, func(other Projection) bool { return other.Name == p.Name }), p)
		}
		if j.live.CompareAndSwap(old, &live) {
			return j.catchUpLive(ctx)
		}
	}
}

func (j *Journal) liveProjections() []Projection {
	if live := j.live.Load(); live != nil {
		return *live
	}
	return nil
}

func (j *Journal) catchUpLive(ctx context.Context) error {
	var failures []error
	for _, p := range j.liveProjections() {
		failures = append(failures, j.CatchUp(ctx, p))
	}
	return errors.Join(failures...)
}

// advanceLive catches up the live projections that have not reached a position.
func (j *Journal) advanceLive(ctx context.Context, position int64) error {
	live := j.liveProjections()
	if len(live) == 0 || position == 0 {
		return nil
	}
	if outer, ok := ctx.Value(runnerKey{}).(*runner); ok && outer.j == j {
		// An Apply is recording. Waiting here for a projection could be waiting for itself.
		outer.recorded.Store(true)
		return nil
	}
	var failures []error
	for _, p := range live {
		failures = append(failures, j.advanceOne(ctx, &p, position))
	}
	return errors.Join(failures...)
}

// advanceOne waits for the projection's lock only briefly at a time, since
// whoever holds it is likely to pass the position too.
func (j *Journal) advanceOne(ctx context.Context, p *Projection, position int64) error {
	for wait := 5 * time.Millisecond; ; wait = min(2*wait, time.Minute) {
		c, err := j.readCheckpoint(ctx, p.Name)
		if err != nil || c.Rebuild == nil && c.Position >= position {
			return err
		}
		err = j.withRunner(ctx, p, wait, func(r *runner, ctx context.Context) error { return r.reach(ctx, position) })
		// Recording does not wait for another's rebuild, which ends with a catch-up.
		if err != nil || c.Rebuild != nil {
			return err
		}
	}
}
