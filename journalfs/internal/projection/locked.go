package projection

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
	"github.com/fsjournal/fsjournal/persist"
)

// lockedCheckpoint is a checkpoint whose lock is held. After a failed save it does not match the store, and must
// not be used again.
type lockedCheckpoint struct {
	checkpoint
	set  *Set
	lock *persist.Lock
	opts []persist.WriteOption // for each save
}

// withCheckpoint calls fn with a projection's checkpoint locked. If wait is positive and the lock is not free by
// then, it does nothing.
func (ps *Set) withCheckpoint(ctx context.Context, name string, wait time.Duration, fn func(*lockedCheckpoint) error) (err error) {
	held := &lockedCheckpoint{set: ps}
	if wait > 0 {
		held.lock, err = ps.LockWithin(ctx, segment.CheckpointsFolder+name, wait)
	} else {
		held.lock, err = ps.DB.Lock(ctx, ps.Class, segment.CheckpointsFolder+name)
	}
	if held.lock == nil {
		return err
	}
	defer ps.Unlock(held.lock)
	if held.checkpoint, err = ps.readCheckpoint(ctx, name); err != nil {
		return err
	}
	return fn(held)
}

// save commits the checkpoint together with the accepted changes of s, which may be nil.
func (c *lockedCheckpoint) save(ctx context.Context, s *State) error {
	var b persist.Batch
	for key, value := range cmp.Or(s, &State{}).accepted {
		if value == nil {
			b.Delete(c.set.StateKeys.Class, key, persist.Deferred())
		} else {
			b.Store(c.set.StateKeys.Class, key, value, persist.Deferred())
		}
	}
	if b.Len() > 0 {
		c.Stored = true
		if !c.set.permanent.Load() {
			if err := c.set.StateKeys.MakePermanent(ctx); err != nil {
				return err
			}
			c.set.permanent.Store(true)
		}
		c.set.StateKeys.Wrote.Store(true)
	}
	c.UpdatedAt, c.exists = entry.ToSecond(c.set.clock()), true
	if err := c.set.StoreJSON(&b, segment.CheckpointsFolder+c.Name, &c.checkpoint, append(c.opts, persist.Deferred())...); err != nil {
		return err
	}
	versions, err := c.set.CommitVersions(ctx, c.lock, &b)
	if err == nil {
		c.written = versions[len(versions)-1].Time
	}
	return err
}

func (c *lockedCheckpoint) newState(generation int64) *State {
	return &State{
		keys: c.set.StateKeys, prefix: statePrefix(c.Name, generation),
		staged: map[string]json.RawMessage{}, accepted: map[string]json.RawMessage{},
	}
}
