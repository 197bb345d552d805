package projection

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
)

// CatchUp runs a projection to the journal's end.
func (ps *Set) CatchUp(ctx context.Context, p Projection) error {
	return ps.withRunner(ctx, &p, 0, (*runner).catchUp)
}

// Rebuild resets a projection from a time, and catches it up.
func (ps *Set) Rebuild(ctx context.Context, p Projection, since time.Time) error {
	return ps.withRunner(ctx, &p, 0, func(r *runner, ctx context.Context) error {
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

// LiveProjections registers projections for AdvanceTo, and catches them up.
func (ps *Set) LiveProjections(ctx context.Context, projections ...Projection) error {
	for {
		old := ps.live.Load()
		live := slices.Clone(*old)
		for _, p := range projections {
			q, err := p.compile()
			if err != nil {
				return err
			}
			if slices.ContainsFunc(live, func(other liveProjection) bool { return other.Name == p.Name }) {
				return entry.BadArgument("two live projections have the name %s", p.Name)
			}
			live = append(live, liveProjection{p, q})
		}
		if ps.live.CompareAndSwap(old, &live) {
			return ps.CatchUpLive(ctx)
		}
	}
}

// CatchUpLive catches up every live projection.
func (ps *Set) CatchUpLive(ctx context.Context) error {
	var failures []error
	for _, p := range *ps.live.Load() {
		failures = append(failures, ps.CatchUp(ctx, p.Projection))
	}
	return errors.Join(failures...)
}
