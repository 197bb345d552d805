package journalfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/fsjournal/fsjournal/persist"
)

// runner advances one projection while holding its lock.
type runner struct {
	*heldCheckpoint
	projection *Projection
	query      query
	recorded   atomic.Bool // Apply has added to the journal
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
	r := &runner{projection: p, query: q}
	err = j.withCheckpoint(ctx, p.Name, wait, func(c *heldCheckpoint) error {
		r.heldCheckpoint = c
		return fn(r, context.WithValue(ctx, runnerKey{}, r))
	})
	if err != nil || !r.recorded.Load() {
		return err
	}
	v, err := j.current(ctx)
	if err != nil {
		return err
	}
	return j.advanceLive(ctx, v.last())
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
		v, err := r.j.current(ctx)
		switch {
		case err != nil:
		case !r.exists:
			// Before any entry is read, so that an erasure knows to wait for this runner.
			r.Erasures = v.Erasures
			err = r.save(ctx, &persist.Batch{})
		case r.Stored && r.building().Erasures != v.Erasures:
			err = r.beginRebuild(ctx, time.Time{})
		case r.Rebuild != nil && !r.Rebuild.Reset:
			err = r.beginRebuild(ctx, r.Rebuild.Since)
		case r.Rebuild != nil && r.Rebuild.Position >= max(r.Position, position):
			if err = r.finishRebuild(ctx); err == nil {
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

// step applies one batch.
func (r *runner) step(ctx context.Context) error {
	at := r.building()
	q := r.query
	q.after = at.Position
	if r.Rebuild != nil && !r.Rebuild.Since.IsZero() && at.Position < r.Position {
		// Only up to the old checkpoint: the earlier activities beyond it were never applied.
		q.since, q.through = max(q.since, ceilSecond(r.Rebuild.Since)), r.Position
	}
	batch, through, err := r.gather(ctx, q)
	if err != nil {
		return err
	}
	if through <= at.Position {
		return fmt.Errorf("projection %s is at position %d, beyond the journal's last; set its checkpoint or restore the journal", r.Name, r.Position)
	}
	state := r.newState(at.Generation)
	var failure error
	for _, e := range batch {
		if err := r.projection.Apply(ctx, state, e); err != nil {
			failure, through = &ProjectionError{r.Name, e.Position, err}, e.Position-1
			break
		}
		state.keep()
	}
	if through == at.Position {
		return failure
	}
	at.Position = through
	return errors.Join(failure, r.saveWith(ctx, state))
}

// gather returns the next matches, and the position up to which there are no others.
func (r *runner) gather(ctx context.Context, q query) (batch []Entry, through int64, err error) {
	size := cmp.Or(r.projection.BatchSize, defaultBatchSize)
	err = r.j.scan(ctx, &q, func(e *Entry) error {
		if batch = append(batch, *e); len(batch) == size {
			return errEnough
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		return batch, q.after, nil
	}
	return batch, q.through, err
}
