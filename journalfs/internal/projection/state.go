package projection

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fsjournal/fsjournal/internal/codec"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
	"github.com/fsjournal/fsjournal/persist"
)

const maxBatchBytes = 32 << 20

// State is a projection's own keys in the store.
type State struct {
	keys   *segment.Keyspace
	prefix string
	// Changes by store key, nil for a deletion: staged by the current call, and accepted from calls that succeeded.
	staged, accepted map[string]json.RawMessage
	size             int // about how much memory accepted takes
}

func statePrefix(name string, generation int64) string {
	return fmt.Sprintf("%s/%d/", name, generation)
}

func (s *State) accept() {
	const perKey = 512 // most of it taken by the commit
	for key, value := range s.staged {
		old, had := s.accepted[key]
		if !had {
			s.size += perKey
		}
		s.accepted[key], s.size = value, s.size+len(value)-len(old)
	}
	clear(s.staged)
}

func (s *State) full() bool { return s.size >= maxBatchBytes }

func (s *State) storeKey(key string) (string, error) {
	keys, err := s.keys.DB.ValidateKeys(s.prefix + key)
	if err != nil {
		return "", err
	}
	return keys[0], nil
}

// Get decodes a key's value into a pointer, and reports whether the key exists.
func (s *State) Get(ctx context.Context, key string, into any) (bool, error) {
	key, err := s.storeKey(key)
	if err != nil {
		return false, err
	}
	if value, changed := s.change(key); changed {
		if value == nil {
			return false, nil
		}
		return true, codec.Decode(codec.JSON, value, stateTarget(into))
	}
	found, err := s.keys.Fetch(ctx, key)
	if err != nil {
		return false, err
	}
	return decodeState(found, into)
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
	stored, err := s.keys.Keys(ctx, persist.Query{Prefix: s.prefix + prefix})
	if err != nil {
		return nil, err
	}
	var keys []string
	for _, key := range slices.Concat(stored, slices.Collect(maps.Keys(s.accepted)), slices.Collect(maps.Keys(s.staged))) {
		if value, changed := s.change(key); !changed || value != nil && strings.HasPrefix(key, s.prefix+prefix) {
			keys = append(keys, strings.TrimPrefix(key, s.prefix))
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys), nil
}

// change returns a store key's uncommitted value, which is nil for a deletion.
func (s *State) change(key string) (value json.RawMessage, changed bool) {
	value, changed = s.staged[key]
	if !changed {
		value, changed = s.accepted[key]
	}
	return value, changed
}
