package projection

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
)

// CatchUp applies the entries past a projection's checkpoint, up to at least
// the present last one. It first finishes a rebuild that was interrupted, or
// that an erasure or a change calls for. One caller at a time runs a projection,
// across processes; the others wait. A failure of Apply is a [ProjectionError].
//
// A projection that has applied entries, and has neither a Reset nor state in the
// store, starts again only for a new Version. After other changes it goes on,
// and [Journal.Status] says that it needs a rebuild.
func (ps *Set) CatchUp(ctx context.Context, p Projection) error {
	return ps.withRunner(ctx, &p, 0, (*runner).catchUp)
}

// Rebuild resets a projection and applies again the activities that occurred at
// or after since, or all for the zero Time, along with any that it had not yet
// seen. Readers get the old state until the new is complete. If it is
// interrupted, [Journal.CatchUp] resumes it, and Rebuild starts it over.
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

// LiveProjections catches projections up, and from then on keeps them current:
// each call that records or cancels through this Journal, even a duplicate,
// brings them up to its entry before it returns. It reports an [ObserverError]
// if one whose filter matches the entry could not apply it. Only one that another
// caller is rebuilding is left to that caller.
//
// If a name is given twice or is live already, none of them becomes live.
// Otherwise they stay live even if this first catch-up fails.
func (ps *Set) LiveProjections(ctx context.Context, projections ...Projection) error {
	for {
		old := ps.live.Load()
		live := slices.Clone(ps.liveProjections())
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

func (ps *Set) CatchUpLive(ctx context.Context) error {
	var failures []error
	for _, p := range ps.liveProjections() {
		failures = append(failures, ps.CatchUp(ctx, p.Projection))
	}
	return errors.Join(failures...)
}
