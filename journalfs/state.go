package journalfs

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/fsjournal/fsjournal/internal/codec"
	"github.com/fsjournal/fsjournal/persist"
)

const maxBatchBytes = 32 << 20

// State is a projection's own keys in the store, with values kept as JSON. It
// reads its own earlier writes. It is good only during the call of Apply or
// Reset that was given it, and is not safe for concurrent use.
type State struct {
	j      *Journal
	prefix string
	// Changes by store key, nil for a deletion: those of the call in hand, and
	// those of calls that succeeded.
	staged, kept map[string]json.RawMessage
	size         int // about how much memory kept takes
}

func statePrefix(name string, generation int64) string {
	return fmt.Sprintf("%s/%d/", name, generation)
}

func (c *heldCheckpoint) newState(generation int64) *State {
	return &State{
		j: c.j, prefix: statePrefix(c.Name, generation),
		staged: map[string]json.RawMessage{}, kept: map[string]json.RawMessage{},
	}
}

func (s *State) keep() {
	const perKey = 512 // most of it taken by the commit
	for key, value := range s.staged {
		old, had := s.kept[key]
		if !had {
			s.size += perKey
		}
		s.kept[key], s.size = value, s.size+len(value)-len(old)
	}
	clear(s.staged)
}

func (s *State) full() bool { return s.size >= maxBatchBytes }

func (s *State) storeKey(key string) (string, error) {
	keys, err := s.j.db.ValidateKeys(s.prefix + key)
	if err != nil {
		return "", err
	}
	return keys[0], nil
}

// Get decodes a key's value into a pointer. If there is none, it leaves that
// alone and returns false.
func (s *State) Get(ctx context.Context, key string, into any) (bool, error) {
	key, err := s.storeKey(key)
	if err != nil {
		return false, err
	}
	value, changed := s.staged[key]
	if !changed {
		value, changed = s.kept[key]
	}
	if changed {
		if value == nil {
			return false, nil
		}
		return true, codec.Decode(codec.JSON, value, stateTarget(into))
	}
	found, err := s.j.db.Fetch(ctx, s.j.stateClass, key)
	if err != nil {
		return false, err
	}
	return decodeState(found[0], into)
}

// Put sets a key's value. It refuses one that the store would refuse as JSON.
func (s *State) Put(key string, value any) error {
	data, err := encodeState(value)
	if err != nil {
		return err
	}
	return s.stage(key, data)
}

// Delete removes a key, if it is there.
func (s *State) Delete(key string) error { return s.stage(key, nil) }

func (s *State) stage(key string, value json.RawMessage) error {
	key, err := s.storeKey(key)
	if err == nil {
		s.staged[key] = value
	}
	return err
}

// Keys returns the keys that start with a prefix, in byte order.
func (s *State) Keys(ctx context.Context, prefix string) ([]string, error) {
	stored, err := s.j.keysUnder(ctx, s.j.stateClass, s.prefix+prefix)
	if err != nil {
		return nil, err
	}
	present := make(map[string]bool, len(stored))
	for _, key := range stored {
		present[key] = true
	}
	for _, changes := range []map[string]json.RawMessage{s.kept, s.staged} {
		for key, value := range changes {
			present[key] = value != nil && strings.HasPrefix(key, s.prefix+prefix)
		}
	}
	var keys []string
	for key, ok := range present {
		if ok {
			keys = append(keys, strings.TrimPrefix(key, s.prefix))
		}
	}
	slices.Sort(keys)
	return keys, nil
}

// GetState is [State.Get] for those outside the projection. It sees whole
// batches only, and never a rebuild in progress. It may return [ErrNeedsRebuild].
func (j *Journal) GetState(ctx context.Context, projection, key string, into any) (bool, error) {
	_, found, err := j.readState(ctx, projection, func(prefix string) ([]persist.Object, error) {
		return j.db.Fetch(ctx, j.stateClass, prefix+key)
	})
	if err != nil {
		return false, err
	}
	return decodeState(found[0], into)
}

// ListState returns, as of one moment, the values of a projection's keys that
// start with a prefix. It may return [ErrNeedsRebuild].
func (j *Journal) ListState(ctx context.Context, projection, prefix string) (map[string]json.RawMessage, error) {
	folder, found, err := j.readState(ctx, projection, func(folder string) ([]persist.Object, error) {
		return j.db.FetchPrefix(ctx, j.stateClass, folder+prefix)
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

// readState reads from the visible generation's folder, and makes sure that it
// was still the visible one afterwards: only then is none of it yet deleted.
func (j *Journal) readState(ctx context.Context, name string, read func(folder string) ([]persist.Object, error)) (folder string, found []persist.Object, err error) {
	if err := checkProjectionName(name); err != nil {
		return "", nil, err
	}
	for {
		c, err := j.readCheckpoint(ctx, name)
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
