package projection

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
	"github.com/fsjournal/fsjournal/persist"
)

// ErrStateKept means that an erasure has left a projection's state, since that could not be built again.
var ErrStateKept = errors.New("the state may hold an erased member, but cannot be built again from a trimmed journal, and was kept")

// isIrreplaceable reports whether the visible state needs entries that have been trimmed.
func (c *checkpoint) isIrreplaceable(v *segment.View) bool {
	return c.Stored && !c.Dropped && !c.SkipTrimmed && v.Trimmed.CheckWhole(&entry.Query{Since: c.FilterSince}) != nil
}

// withExisting is withCheckpoint for a projection that must have run.
func (ps *Set) withExisting(ctx context.Context, name string, fn func(*lockedCheckpoint) error) error {
	if err := checkProjectionName(name); err != nil {
		return err
	}
	return ps.withCheckpoint(ctx, name, 0, func(c *lockedCheckpoint) error {
		if !c.exists {
			return fmt.Errorf("projection %s: %w", name, persist.ErrNotFound)
		}
		return fn(c)
	})
}

// ReviseState lets the application remove erased members from the visible state.
func (ps *Set) ReviseState(ctx context.Context, name string, revise func(s *State, erasedAt func(member string) time.Time) error) error {
	err := ps.withExisting(ctx, name, func(c *lockedCheckpoint) error {
		if c.Dropped {
			return fmt.Errorf("projection %s: %w", name, ErrNeedsRebuild)
		}
		v, err := ps.Current(ctx)
		if err != nil {
			return err
		}
		state := c.newState(c.Generation)
		err = revise(state, func(member string) time.Time {
			if at := v.Digests.ErasedAt(member); at != 0 {
				return time.Unix(at, 0).UTC()
			}
			return time.Time{}
		})
		if err != nil {
			return err
		}
		state.accept()
		if c.Erasures != v.Erasures {
			c.Erasures, c.Checksum = v.Erasures, 0
		}
		// An unfinished rebuild has not been revised, and may have reset effects outside the store.
		c.Outdated, c.Rebuild = c.Outdated || c.Rebuild != nil, nil
		if err := c.save(ctx, state); err != nil || !c.Leftovers {
			return err
		}
		return c.deleteOldGenerations(ctx)
	})
	if err != nil {
		return err
	}
	return ps.StateKeys.Purge(ctx)
}

// Forget deletes a projection's state, and then its checkpoint.
func (ps *Set) Forget(ctx context.Context, name string) error {
	return ps.withExisting(ctx, name, func(c *lockedCheckpoint) error {
		c.Erasures = -1 // after a crash, the state counts as one that an erasure has dropped
		if err := c.dropIfStale(ctx, 0); err != nil {
			return err
		}
		if err := ps.StateKeys.Purge(ctx); err != nil {
			return err
		}
		var b persist.Batch
		b.Delete(ps.Class, segment.CheckpointsFolder+name)
		return ps.Commit(ctx, c.lock, &b)
	})
}
