package projection

import (
	"context"
	"time"
)

func (r *runner) catchUp(ctx context.Context) error {
	v, err := r.set.Current(ctx)
	if err != nil {
		return err
	}
	return r.runTo(ctx, v.Last())
}

// runTo runs until the visible state is up to date and has passed a position. Each step commits the checkpoint,
// so a crash loses at most one step.
func (r *runner) runTo(ctx context.Context, position int64) error {
	for {
		if err := r.rebuildIfOutdated(ctx); err != nil {
			return err
		}
		v, err := r.set.Current(ctx)
		if err != nil {
			return err
		}
		position = min(position, v.Last()) // the journal may have been restored meanwhile
		switch {
		case !r.exists:
			if err := r.checkCanStart(ctx, v, time.Time{}); err != nil {
				return err
			}
			// Save before reading any entry, so that an erasure finds this checkpoint and waits for its lock.
			r.Erasures, r.definition, r.Unused = v.Erasures, r.defined, true
			r.SkipTrimmed, r.FilterSince = r.projection.SkipTrimmed, r.query.Since
			err = r.save(ctx, nil)
		case r.SkipTrimmed != r.projection.SkipTrimmed || r.FilterSince != r.query.Since:
			r.SkipTrimmed, r.FilterSince = r.projection.SkipTrimmed, r.query.Since
			err = r.save(ctx, nil)
		case r.Building().Filter == 0:
			err = r.adopt(ctx)
		case r.Stored && r.Building().Erasures != v.Erasures && !r.isIrreplaceable(v):
			err = r.beginRebuild(ctx, time.Time{})
		case r.Rebuild != nil && !r.Rebuild.Reset:
			err = r.beginRebuild(ctx, r.Rebuild.Since)
		case r.Rebuild != nil && r.Rebuild.Position >= max(min(r.Position, v.Last()), position):
			err = r.finishRebuild(ctx)
			if err == nil {
				return r.catchUp(ctx) // callers that recorded during the rebuild did not apply their entries
			}
		case r.Rebuild != nil || r.Position < position:
			err = r.step(ctx)
		case r.Leftovers:
			err = r.deleteOldGenerations(ctx)
		default:
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// adopt fills in a checkpoint that has no definition, such as one from SetCheckpoint, from the current
// projection and entries.
func (r *runner) adopt(ctx context.Context) error {
	at := r.Building()
	checksum, err := r.set.ChecksumThrough(ctx, at.Position)
	if err != nil {
		return err
	}
	at.definition, at.Checksum, at.Declared = r.defined, checksum, false
	return r.save(ctx, nil)
}
