package projection

import (
	"context"
	"slices"
	"strings"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
)

// How many keys of state are copied or deleted in one commit.
const stateKeysPerCommit = 1000

// nextGeneration returns a later generation that has no keys. One may have some
// if the checkpoint was restored and the state was not.
func (c *lockedCheckpoint) nextGeneration(ctx context.Context) (int64, error) {
	for generation := c.Building().Generation + 1; ; generation++ {
		keys, err := c.set.StateKeys.Keys(ctx, persist.Query{Prefix: statePrefix(c.Name, generation), Limit: 1})
		if err != nil || len(keys) == 0 {
			return generation, err
		}
	}
}

// inPages calls fn with the keys of state that start with a prefix, some at a time.
func (ps *Set) inPages(ctx context.Context, prefix string, fn func(keys []string) error) error {
	q := persist.Query{Prefix: prefix, Limit: stateKeysPerCommit}
	for {
		keys, err := ps.StateKeys.Keys(ctx, q)
		if err != nil || len(keys) == 0 {
			return err
		}
		q.After = keys[len(keys)-1]
		if err := fn(keys); err != nil {
			return err
		}
	}
}

// deleteOldGenerations deletes every generation but the visible one and the one being built.
func (c *lockedCheckpoint) deleteOldGenerations(ctx context.Context) error {
	visible, building := statePrefix(c.Name, c.Generation), statePrefix(c.Name, c.Building().Generation)
	err := c.set.inPages(ctx, c.Name+"/", func(keys []string) error {
		keys = slices.DeleteFunc(keys, func(key string) bool {
			return strings.HasPrefix(key, visible) || strings.HasPrefix(key, building)
		})
		return c.deleteState(ctx, keys)
	})
	if err != nil {
		return err
	}
	c.Leftovers = c.Rebuild != nil
	return c.save(ctx, nil)
}

// deleteState deletes keys of state. A full disk has room for few tombstones, so there it deletes in smaller
// batches and purges between them.
func (c *lockedCheckpoint) deleteState(ctx context.Context, keys []string) error {
	if len(keys) == 0 {
		return nil
	}
	var b persist.Batch
	for _, key := range keys {
		b.Delete(c.set.StateKeys.Class, key)
	}
	err := c.set.StateKeys.Commit(ctx, c.lock, &b)
	if !vfs.IsFull(err) || len(keys) == 1 {
		return err
	}
	for half := range slices.Chunk(keys, (len(keys)+1)/2) {
		if err := c.set.StateKeys.Purge(ctx); err != nil {
			return err
		}
		if err := c.deleteState(ctx, half); err != nil {
			return err
		}
	}
	return nil
}

func (c *lockedCheckpoint) dropIfStale(ctx context.Context, erasures int64) error {
	c.opts = []persist.WriteOption{persist.UseReserve()}
	if c.Stored && c.Erasures < erasures {
		generation, err := c.nextGeneration(ctx)
		if err != nil {
			return err
		}
		// Hide the state first, so that nobody reads it half deleted.
		c.Generation, c.Rebuild, c.Dropped, c.Leftovers = generation, nil, true, true
		if err := c.save(ctx, nil); err != nil {
			return err
		}
	}
	if !c.Leftovers {
		return nil
	}
	return c.deleteOldGenerations(ctx)
}

// DropStaleState deletes the state that predates the last erasure. It returns the newest generation of each
// projection that keeps state in the store, and the names of those whose state it has kept because that could
// not be built again.
func (ps *Set) DropStaleState(ctx context.Context) (stored map[string]int64, kept []string, err error) {
	stored = map[string]int64{}
	for listed, err := range ps.Checkpoints(ctx) {
		if err == nil {
			err = ps.withCheckpoint(ctx, listed.Name, 0, func(c *lockedCheckpoint) error {
				v, err := ps.Current(ctx)
				if err != nil {
					return err
				}
				if c.Stored {
					stored[c.Name] = c.Building().Generation
				}
				if c.Erasures < v.Erasures && c.isIrreplaceable(v) {
					kept = append(kept, c.Name)
					return nil
				}
				return c.dropIfStale(ctx, v.Erasures)
			})
		}
		if err != nil {
			return nil, nil, err
		}
	}
	return stored, kept, nil
}
