package segment

import (
	"context"
	"slices"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/packindex"
)

// ProbesPerLoad is how many searches of a pack cost about as much as loading its keys.
const ProbesPerLoad = 1 << 17

// maxKeysInMemory bounds a keyIndex, which takes 10 to 15 bytes per key. A full one is replaced by an empty one.
const maxKeysInMemory = 1 << 23

func newKeyIndex(v *View) *keyIndex { return &keyIndex{from: v.packed(), to: v.packed()} }

// isFull reports whether adding the rest of v would exceed maxKeysInMemory.
func (k *keyIndex) isFull(v *View) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return v.Count()-k.from > maxKeysInMemory
}

// History is the entries of one key.
type History struct {
	Recorded, Cancelled *entry.Entry
	Trimmed             *TrimmedActivity // in place of Recorded
}

// IsCancelled reports whether the key has a cancellation, even a trimmed one.
func (h History) IsCancelled() bool {
	return h.Cancelled != nil || h.Trimmed != nil && h.Trimmed.Cancelled
}

// Lookup finds a key's entries.
func (v *View) Lookup(ctx context.Context, key string) (History, error) {
	ordinals, err := v.keys.candidates(ctx, v, packindex.Hash(key))
	if err != nil {
		return History{}, err
	}
	return v.history(ctx, key, ordinals)
}

// history reads the entries that may be a key's.
func (v *View) history(ctx context.Context, key string, ordinals []int64) (h History, err error) {
	for _, ordinal := range ordinals {
		switch e, err := v.entryAt(ctx, ordinal); {
		case err != nil:
			return h, err
		case e.Key != key:
		case e.Kind == entry.Recorded:
			h.Recorded = e
		default:
			h.Cancelled = e
		}
	}
	if h.Recorded == nil {
		h.Trimmed, err = v.lookupTrimmed(ctx, key)
	}
	return h, err
}

// Lookup is [View.Lookup] on the current view.
func (s *Store) Lookup(ctx context.Context, key string) (h History, err error) {
	err = s.WithView(ctx, func(v *View) (err error) {
		h, err = v.Lookup(ctx, key)
		return err
	})
	return h, err
}

// candidates returns the ordinals in v whose key has a given hash.
func (k *keyIndex) candidates(ctx context.Context, v *View, hash uint32) ([]int64, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if err := k.extend(ctx, v); err != nil {
		return nil, err
	}
	var found []int64
	for ordinal := range k.table.Rows(hash) {
		if ordinal < v.Count() {
			found = append(found, ordinal)
		}
	}
	older, _ := slices.BinarySearch(v.Starts, k.from)
	k.probes, k.lacks = k.probes+older, appendLacks(k.lacks[:0], v.PackFiles[:older], packindex.Key, hash)
	for i, lacks := range k.lacks {
		if lacks {
			continue
		}
		r, err := v.PackFiles[i].reader(ctx)
		if err != nil {
			return nil, err
		}
		for _, row := range r.index.Find(nil, packindex.Key, hash) {
			found = append(found, v.Starts[i]+int64(row))
		}
		if err := r.err(); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// extend adds v's new keys to the table, and an older pack's keys if those are due.
func (k *keyIndex) extend(ctx context.Context, v *View) error {
	for k.to < v.Count() {
		if k.to >= v.packed() {
			e, _ := v.entryAt(ctx, k.to) // in memory
			k.table.Add(packindex.Hash(e.Key), k.to)
			k.to++
			continue
		}
		i := v.packAt(k.to)
		if err := k.addPack(ctx, v, i, k.to, v.Starts[i+1]); err != nil {
			return err
		}
		k.to = v.Starts[i+1]
	}
	if k.from > 0 && k.probes >= ProbesPerLoad && k.to-k.from < maxKeysInMemory/4*3 {
		i := v.packAt(k.from - 1)
		if err := k.addPack(ctx, v, i, v.Starts[i], k.from); err != nil {
			return err
		}
		k.from, k.probes = v.Starts[i], 0
	}
	return nil
}

// addPack adds those of a pack's keys whose ordinals are in [from, to).
func (k *keyIndex) addPack(ctx context.Context, v *View, i int, from, to int64) error {
	r, err := v.PackFiles[i].reader(ctx)
	if err != nil {
		return err
	}
	r.index.Keys(func(hash uint32, row int) {
		if ordinal := v.Starts[i] + int64(row); from <= ordinal && ordinal < to {
			k.table.Add(hash, ordinal)
		}
	})
	return r.err()
}
