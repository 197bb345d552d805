// Package projection applies entries to derived state, in order.
//
// State and its checkpoint commit together, so a crash never counts an entry twice. A rebuild writes a new
// generation of keys, which readers see only when it is complete.
package projection

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
	"github.com/fsjournal/fsjournal/persist"
)

// Set is all the projections of one journal.
type Set struct {
	*segment.Store
	StateKeys *segment.Keyspace
	clock     func() time.Time

	live      atomic.Pointer[[]liveProjection]
	permanent atomic.Bool // the state's class is known to forbid expiry
	verified  sync.Map    // by projection, the time of the last checkpoint known to cover its state
}

// NewSet returns the projections of a journal.
func NewSet(store *segment.Store, clock func() time.Time) *Set {
	ps := &Set{Store: store, StateKeys: segment.NewKeyspace(store.DB, store.Class+segment.StateSuffix), clock: clock}
	ps.live.Store(new([]liveProjection))
	return ps
}

// Checkpoints yields every checkpoint in order of name. It goes on after one that cannot be read.
func (ps *Set) Checkpoints(ctx context.Context) iter.Seq2[checkpoint, error] {
	return func(yield func(checkpoint, error) bool) {
		keys, err := ps.Keys(ctx, persist.Query{Prefix: segment.CheckpointsFolder})
		if err != nil {
			yield(checkpoint{}, err)
		}
		for _, key := range keys {
			if !yield(ps.readCheckpoint(ctx, strings.TrimPrefix(key, segment.CheckpointsFolder))) {
				return
			}
		}
	}
}

func (ps *Set) readCheckpoint(ctx context.Context, name string) (checkpoint, error) {
	var c checkpoint
	o, err := ps.Fetch(ctx, segment.CheckpointsFolder+name)
	if err == nil && o.Exists() {
		if err = json.Unmarshal(o.Data, &c); err != nil {
			err = segment.Damaged(ps.DB.Path(o.Version), "%v", err)
		}
	}
	c.Name, c.exists, c.written = name, o.Exists(), o.Time
	return c, err
}

// ErrNeedsRebuild means that an erasure removed the state.
var ErrNeedsRebuild = errors.New("its state awaits a rebuild")

// GetState reads one key of the visible generation.
func (ps *Set) GetState(ctx context.Context, projection, key string, into any) (bool, error) {
	_, found, err := ps.readState(ctx, projection, func(prefix string) ([]persist.Object, error) {
		return ps.DB.Fetch(ctx, ps.StateKeys.Class, prefix+key)
	})
	if err != nil {
		return false, err
	}
	return decodeState(found[0], into)
}

// ListState reads the visible generation's keys with a prefix.
func (ps *Set) ListState(ctx context.Context, projection, prefix string) (map[string]json.RawMessage, error) {
	folder, found, err := ps.readState(ctx, projection, func(folder string) ([]persist.Object, error) {
		return ps.DB.FetchPrefix(ctx, ps.StateKeys.Class, folder+prefix)
	})
	if err != nil {
		return nil, err
	}
	values := make(map[string]json.RawMessage, len(found))
	for _, o := range found {
		values[strings.TrimPrefix(o.Key, folder)] = o.Data
	}
	return values, nil
}

// readState reads from the visible generation. If a rebuild replaces that meanwhile, keys may have been deleted,
// so it reads again.
func (ps *Set) readState(ctx context.Context, name string, read func(folder string) ([]persist.Object, error)) (folder string, found []persist.Object, err error) {
	if err := checkProjectionName(name); err != nil {
		return "", nil, err
	}
	for {
		c, err := ps.readCheckpoint(ctx, name)
		switch visible := statePrefix(name, c.Generation); {
		case err != nil:
			return "", nil, err
		case c.Dropped:
			return "", nil, fmt.Errorf("projection %s: %w", name, ErrNeedsRebuild)
		case visible == folder:
			return folder, found, nil
		default:
			folder = visible
		}
		if found, err = read(folder); err != nil {
			return "", nil, err
		}
	}
}
