package journalfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fsjournal/fsjournal/persist"
)

// A commit writes a file for each key that its batch changed, however often. So
// batches are as long as is bearable to lose in a crash.
const maxBatchTime = time.Second

// runner advances one projection while holding its lock.
type runner struct {
	*heldCheckpoint
	projection *Projection
	query      query
	defined    definition
	recorded   liveTargets // what Apply has added to the journal
}

// runnerKey marks the context that a runner gives to Apply and Reset.
type runnerKey struct{}

// withRunner calls fn with the projection locked. Given a wait, it does nothing
// if the lock is not free by then.
func (j *Journal) withRunner(ctx context.Context, p *Projection, wait time.Duration, fn func(*runner, context.Context) error) error {
	q, err := p.compile()
	if err != nil {
		return err
	}
	r := &runner{projection: p, query: q, defined: definitionOf(p, &q)}
	err = j.withCheckpoint(ctx, p.Name, wait, func(c *heldCheckpoint) error {
		r.heldCheckpoint = c
		return fn(r, context.WithValue(ctx, runnerKey{}, r))
	})
	if err != nil {
		return err
	}
	return j.advanceLive(ctx, r.recorded.get())
}

func (r *runner) catchUp(ctx context.Context) error {
	v, err := r.j.current(ctx)
	if err != nil {
		return err
	}
	return r.reach(ctx, v.last())
}

// reach works until the visible state is sound and has passed a position.
// Each step commits the checkpoint, so a crash loses at most the step in hand.
func (r *runner) reach(ctx context.Context, position int64) error {
	for {
		if err := r.rebuildIfOutdated(ctx); err != nil {
			return err
		}
		v, err := r.j.current(ctx)
		if err != nil {
			return err
		}
		position = min(position, v.last()) // the journal may have been restored meanwhile
		switch {
		case !r.exists:
			// Before any entry is read, so that an erasure knows to wait for this runner.
			r.Erasures, r.definition, r.Unused = v.Erasures, r.defined, true
			err = r.save(ctx, &persist.Batch{})
		case r.building().Filter == 0:
			err = r.adopt(ctx)
		case r.Stored && r.building().Erasures != v.Erasures:
			err = r.beginRebuild(ctx, time.Time{})
		case r.Rebuild != nil && !r.Rebuild.Reset:
			err = r.beginRebuild(ctx, r.Rebuild.Since)
		case r.Rebuild != nil && r.Rebuild.Position >= max(min(r.Position, v.last()), position):
			err = r.finishRebuild(ctx)
			if err == nil {
				return r.catchUp(ctx) // those who recorded meanwhile have left it to us
			}
		case r.Rebuild != nil || r.Position < position:
			err = r.step(ctx)
		case r.Leftovers:
			err = r.sweep(ctx)
		default:
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// adopt takes a checkpoint that does not say what it was made from, such as one
// from SetCheckpoint, to fit the projection and the journal as they are.
func (r *runner) adopt(ctx context.Context) error {
	at := r.building()
	checksum, err := r.j.checksumThrough(ctx, at.Position)
	if err != nil {
		return err
	}
	at.definition, at.Checksum, at.Declared = r.defined, checksum, false
	return r.save(ctx, &persist.Batch{})
}

// step applies one batch.
func (r *runner) step(ctx context.Context) error {
	at := r.building()
	q := r.query
	q.after = at.Position
	if r.Rebuild != nil && !r.Rebuild.Since.IsZero() && at.Position < r.Position {
		// Only up to the old checkpoint: the earlier activities beyond it were never applied.
		q.since, q.through = max(q.since, ceilSecond(r.Rebuild.Since)), r.Position
	}
	var before progress // the journal's end as the step begins
	var changed bool
	err := r.j.withView(ctx, func(v *view) (err error) {
		before.Position, before.Erasures = v.last(), v.Erasures
		before.Checksum, err = v.checksumThrough(ctx, v.last())
		if err == nil {
			changed, err = v.differsFrom(ctx, at)
		}
		return err
	})
	if err != nil || changed {
		return err
	}
	q.through = min(q.through, before.Position)
	state := r.newState(at.Generation)
	through, failure := r.apply(ctx, q, state)
	if through <= at.Position {
		return cmp.Or(failure, fmt.Errorf("projection %s is beyond the journal's last position; rebuild it or restore the journal", r.Name))
	}
	var checksum uint64
	err = r.j.withView(ctx, func(v *view) (err error) {
		checksum, err = v.checksumThrough(ctx, through)
		if err == nil {
			changed, err = v.differsFrom(ctx, &before)
		}
		return err
	})
	if err != nil || changed {
		// The batch may hold entries from before an edit. It is dropped, as in a crash.
		return errors.Join(failure, err)
	}
	at.Position, at.Checksum = through, checksum
	return errors.Join(failure, r.saveWith(ctx, state))
}

// apply applies matches until the batch is full or one fails. It returns the
// position up to which all are applied.
func (r *runner) apply(ctx context.Context, q query, state *State) (through int64, failure error) {
	began, applied := time.Now(), 0
	through = q.after
	err := r.j.scan(ctx, &q, func(e *Entry) error {
		r.Unused = false
		if err := r.projection.Apply(ctx, state, *e); err != nil {
			through, failure = e.Position-1, &ProjectionError{r.Name, e.Position, err}
			return errEnough
		}
		state.keep()
		through, applied = e.Position, applied+1
		if applied == r.projection.BatchSize || state.full() || time.Since(began) > maxBatchTime {
			return errEnough
		}
		return nil
	})
	switch {
	case err == nil:
		return q.through, nil
	case errors.Is(err, errEnough):
		return through, failure
	}
	return through, err
}
