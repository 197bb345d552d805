package journalfs

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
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
	generation, err := r.nextGeneration(ctx)
	if err != nil {
		return err
	}
	next := progress{Generation: generation, Erasures: r.Erasures, definition: r.defined}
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

	r.j.verified.Store(r.Name, r.written)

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

// nextGeneration returns a later generation that has no keys. One may have some
// if the checkpoint was restored and the state was not.
func (c *heldCheckpoint) nextGeneration(ctx context.Context) (int64, error) {
	for generation := c.building().Generation + 1; ; generation++ {
		keys, err := c.j.searchKeys(ctx, persist.Query{Class: c.j.stateClass, Prefix: statePrefix(c.Name, generation), Limit: 1})
		if err != nil || len(keys) == 0 {
			return generation, err
		}
	}
}

// finishRebuild shows the new generation, in one commit.
func (r *runner) finishRebuild(ctx context.Context) error {
	r.progress, r.Rebuild, r.Dropped = r.Rebuild.progress, nil, false
	return r.save(ctx, &persist.Batch{})
}

func (r *runner) copyState(ctx context.Context, from, to int64) error {
	source, target := statePrefix(r.Name, from), statePrefix(r.Name, to)
	return r.j.inPages(ctx, source, stateKeysPerCommit, func(part []string) error {
		values, err := r.j.db.Fetch(ctx, r.j.stateClass, part...)
		if err != nil {
			return err
		}
		state := r.newState(to)
		for i, value := range values {
			state.kept[target+strings.TrimPrefix(part[i], source)] = value.Data
		}
		return r.saveWith(ctx, state)
	})
}

// inPages calls fn with the keys of state that start with a prefix, some at a time.
func (j *Journal) inPages(ctx context.Context, prefix string, size int, fn func(keys []string) error) error {
	q := persist.Query{Class: j.stateClass, Prefix: prefix, Limit: size}
	for {
		keys, err := j.searchKeys(ctx, q)
		if err != nil || len(keys) == 0 {
			return err
		}
		q.After = keys[len(keys)-1]
		if err := fn(keys); err != nil {
			return err
		}
	}
}

// sweep deletes every generation but the visible one and the one being built.
func (c *heldCheckpoint) sweep(ctx context.Context) error {
	visible, building := statePrefix(c.Name, c.Generation), statePrefix(c.Name, c.building().Generation)
	err := c.j.inPages(ctx, c.Name+"/", stateKeysPerCommit, func(keys []string) error {
		keys = slices.DeleteFunc(keys, func(key string) bool {
			return strings.HasPrefix(key, visible) || strings.HasPrefix(key, building)
		})
		return c.deleteState(ctx, keys)
	})
	if err != nil {
		return err
	}
	c.Leftovers = c.Rebuild != nil
	return c.save(ctx, &persist.Batch{})
}

// deleteState deletes keys of state. A full disk has room for only a few
// tombstones, so there it removes the files as it goes.
func (c *heldCheckpoint) deleteState(ctx context.Context, keys []string) error {
	if len(keys) == 0 {
		return nil
	}
	var b persist.Batch
	for _, key := range keys {
		b.Delete(c.j.stateClass, key)
	}
	c.j.wroteState.Store(true)
	err := c.j.commit(ctx, c.lock, &b)
	if !vfs.IsFull(err) || len(keys) == 1 {
		return err
	}
	for half := range slices.Chunk(keys, (len(keys)+1)/2) {
		if err := c.j.purge(ctx, c.j.stateClass); err != nil {
			return err
		}
		if err := c.deleteState(ctx, half); err != nil {
			return err
		}
	}
	return nil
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
		err := j.withCheckpoint(ctx, name, 0, func(c *heldCheckpoint) error { return c.dropIfStale(ctx, v.Erasures) })
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *heldCheckpoint) dropIfStale(ctx context.Context, erasures int64) error {
	c.opts = []persist.WriteOption{persist.UseReserve()}
	if c.Stored && c.Erasures < erasures {
		generation, err := c.nextGeneration(ctx)
		if err != nil {
			return err
		}
		// First hide it, so that nobody reads what is left half way.
		c.Generation, c.Rebuild, c.Dropped, c.Leftovers = generation, nil, true, true
		if err := c.save(ctx, &persist.Batch{}); err != nil {
			return err
		}
	}
	if !c.Leftovers {
		return nil
	}
	return c.sweep(ctx)
}
