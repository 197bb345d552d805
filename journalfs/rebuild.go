package journalfs

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/persist"
)

// How many keys of state are copied or deleted in one commit.
const stateKeysPerCommit = 1000

// beginRebuild starts a new generation of state, which readers do not yet see.
func (r *runner) beginRebuild(ctx context.Context, since time.Time) error {
	v, err := r.j.current(ctx)
	if err != nil {
		return err
	}
	if r.Rebuild != nil && r.Rebuild.Since.Before(since) {
		since = r.Rebuild.Since // that much has been reset already
	}
	if !r.exists || r.projection.Reset == nil || r.Stored && r.Erasures != v.Erasures {
		since = time.Time{}
	}
	next := progress{Generation: r.building().Generation + 1, Erasures: r.Erasures}
	if since.IsZero() {
		next.Erasures = v.Erasures
	}
	// A journal restored from a backup may be shorter than the checkpoint.
	r.Position = min(r.Position, v.last())
	// Before Reset, or a crash after it would leave the projection reset for good.
	r.Rebuild, r.Leftovers = &rebuild{progress: next, Since: since}, true
	if err := r.save(ctx, &persist.Batch{}); err != nil {
		return err
	}

	if !since.IsZero() {
		if err := r.copyState(ctx, r.Generation, next.Generation); err != nil {
			return err
		}
	}
	state := r.newState(next.Generation)
	if r.projection.Reset != nil {
		if err := r.projection.Reset(ctx, state, since); err != nil {
			return fmt.Errorf("reset projection %s: %w", r.Name, err)
		}
	}
	state.keep()
	r.Rebuild.Reset = true
	return r.saveWith(ctx, state)
}

// finishRebuild shows the new generation, in one commit.
func (r *runner) finishRebuild(ctx context.Context) error {
	r.progress, r.Rebuild, r.Dropped = r.Rebuild.progress, nil, false
	return r.save(ctx, &persist.Batch{})
}

func (r *runner) copyState(ctx context.Context, from, to int64) error {
	source, target := statePrefix(r.Name, from), statePrefix(r.Name, to)
	keys, err := r.j.keysUnder(ctx, r.j.stateClass, source)
	if err != nil {
		return err
	}
	for part := range slices.Chunk(keys, stateKeysPerCommit) {
		values, err := r.j.db.Fetch(ctx, r.j.stateClass, part...)
		if err != nil {
			return err
		}
		state := r.newState(to)
		for i, value := range values {
			state.kept[target+strings.TrimPrefix(part[i], source)] = value.Data
		}
		if err := r.saveWith(ctx, state); err != nil {
			return err
		}
	}
	return nil
}

// sweep deletes every generation but the visible one and the one being built.
func (c *heldCheckpoint) sweep(ctx context.Context) error {
	keys, err := c.j.keysUnder(ctx, c.j.stateClass, c.Name+"/")
	if err != nil {
		return err
	}
	visible, building := statePrefix(c.Name, c.Generation), statePrefix(c.Name, c.building().Generation)
	keys = slices.DeleteFunc(keys, func(key string) bool {
		return strings.HasPrefix(key, visible) || strings.HasPrefix(key, building)
	})
	for part := range slices.Chunk(keys, stateKeysPerCommit) {
		var b persist.Batch
		for _, key := range part {
			b.Delete(c.j.stateClass, key)
		}
		c.j.wroteState.Store(true)
		if err := c.j.commit(ctx, c.lock, &b); err != nil {
			return err
		}
	}
	c.Leftovers = c.Rebuild != nil
	return c.save(ctx, &persist.Batch{})
}

// dropStaleState deletes all state in the store that predates the last erasure.
func (j *Journal) dropStaleState(ctx context.Context) error {
	v, err := j.current(ctx)
	if err != nil {
		return err
	}
	names, err := j.projectionNames(ctx)
	if err != nil {
		return err
	}
	for _, name := range names {
		err := j.withCheckpoint(ctx, name, 0, func(c *heldCheckpoint) error {
			if c.Stored && c.Erasures < v.Erasures {
				// First hide it, so that nobody reads what is left half way.
				c.Generation, c.Rebuild, c.Dropped, c.Leftovers = c.building().Generation+1, nil, true, true
				if err := c.save(ctx, &persist.Batch{}); err != nil {
					return err
				}
			}
			if !c.Leftovers {
				return nil
			}
			return c.sweep(ctx)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
