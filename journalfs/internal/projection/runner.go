package projection

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"sync"
	"time"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
)

// maxBatchTime bounds the work that a crash loses. Long batches are cheaper, since a commit writes each changed
// key once.
const maxBatchTime = time.Second

// runner advances one projection while holding its lock.
type runner struct {
	*lockedCheckpoint
	projection *Projection
	query      entry.Query
	defined    definition
	recorded   liveTargets // what Apply has added to the journal
}

// step applies one batch.
func (r *runner) step(ctx context.Context) error {
	at := r.Building()
	q := r.query
	q.After, q.Whole = at.Position, true
	if r.projection.SkipTrimmed {
		v, err := r.set.Current(ctx)
		if err != nil {
			return err
		}
		q.After = max(q.After, v.Trimmed.Through)
	}
	if r.Rebuild != nil && !r.Rebuild.Since.IsZero() && at.Position < r.Position {
		// Skip older activities only up to the old checkpoint. Beyond it, none has been applied.
		q.Since, q.Through = max(q.Since, entry.CeilSecond(r.Rebuild.Since)), r.Position
	}
	before, changed, err := r.progressAt(ctx, math.MaxInt64, at)
	if err != nil || changed {
		return err
	}
	q.Through = min(q.Through, before.Position)
	state := r.newState(at.Generation)
	through, failure := r.apply(ctx, q, state)
	if through <= at.Position {
		return cmp.Or(failure, fmt.Errorf("projection %s is beyond the journal's last position; rebuild it or restore the journal", r.Name))
	}
	after, changed, err := r.progressAt(ctx, through, &before)
	if err != nil || changed {
		// The batch may hold entries from before an edit. It is dropped, as in a crash.
		return errors.Join(failure, err)
	}
	at.Position, at.Checksum = through, after.Checksum
	return errors.Join(failure, r.save(ctx, state))
}

// apply applies matches until the batch is full or one fails. It returns the
// position up to which all are applied.
func (r *runner) apply(ctx context.Context, q entry.Query, state *State) (through int64, failure error) {
	began, applied := time.Now(), 0
	through = q.After
	err := r.set.Scan(ctx, &q, func(e *entry.Entry) error {
		r.Unused = false
		if err := r.projection.Apply(ctx, state, *e); err != nil {
			through, failure = e.Position-1, &Error{r.Name, e.Position, err}
			return segment.ErrStop
		}
		state.accept()
		through, applied = e.Position, applied+1
		if applied == r.projection.BatchSize || state.full() || time.Since(began) > maxBatchTime {
			return segment.ErrStop
		}
		return nil
	})
	switch {
	case err == nil:
		return q.Through, nil
	case errors.Is(err, segment.ErrStop):
		return through, failure
	case errors.Is(err, segment.ErrTrimmed):
		return through, fmt.Errorf("projection %s cannot go on from position %d: %w", r.Name, through, err)
	}
	return through, err
}

// progressAt describes the journal up to a position or its end, and reports whether the entries that an
// earlier description covers have changed.
func (r *runner) progressAt(ctx context.Context, position int64, earlier *progress) (at progress, changed bool, err error) {
	err = r.set.WithView(ctx, func(v *segment.View) (err error) {
		at.Position, at.Erasures = min(position, v.Last()), v.Erasures
		at.Checksum, err = v.ChecksumThrough(ctx, at.Position)
		if err == nil {
			changed, err = differsFrom(ctx, v, earlier)
		}
		return err
	})
	return at, changed, err
}

// liveTargets is how far the live projections must come for one caller.
type liveTargets struct {
	mu sync.Mutex
	// By projection, the highest position among the caller's entries that its filter matches.
	positions map[string]int64
}

// anyEntry stands for a projection that matches every entry.
const anyEntry = ""

func (t *liveTargets) raise(name string, position int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.positions[name] = max(t.positions[name], position)
}

func (t *liveTargets) get() map[string]int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.positions)
}
