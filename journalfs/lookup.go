package journalfs

import (
	"context"
	"slices"
	"sort"
	"sync"

	"github.com/fsjournal/fsjournal/journalfs/internal/keytable"
	"github.com/fsjournal/fsjournal/journalfs/internal/packindex"
)

// Taking a pack's keys into memory costs about as much as asking its filter this often.
const probesPerLoad = 1 << 17

// A keyIndex that would hold more keys than this, at 10 to 15 bytes each, is
// replaced by an empty one. It stops taking in older packs well before.
const maxKeysInMemory = 1 << 23

// keyIndex finds entries by key. It knows an entry by its ordinal, the number
// of entries before it, which packing does not change.
//
// It holds the newest keys in memory and searches the packs' indexes for the
// rest, taking in one more pack each time the searches have paid for it. So a
// program that records once reads little, and one that goes on searches ever less.
type keyIndex struct {
	mu       sync.Mutex
	table    keytable.Table
	from, to int64 // the ordinals in table
	probes   int
	lacks    []bool // only to be used again
}

func newKeyIndex(v *view) *keyIndex { return &keyIndex{from: v.packed(), to: v.packed()} }

// isFull reports whether taking in the rest of v would pass the limit.
func (k *keyIndex) isFull(v *view) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return v.count()-k.from > maxKeysInMemory
}

// history is the entries of one key.
type history struct{ recorded, cancelled *Entry }

func (v *view) lookup(ctx context.Context, key string) (history, error) {
	var h history
	ordinals, err := v.keys.candidates(ctx, v, packindex.Hash(key))
	if err != nil {
		return h, err
	}
	for _, ordinal := range ordinals {
		switch e, err := v.entryAt(ctx, ordinal); {
		case err != nil:
			return h, err
		case e.Key != key:
		case e.Kind == Recorded:
			h.recorded = e
		default:
			h.cancelled = e
		}
	}
	return h, nil
}

// packAt returns the place in v.packs of the pack that holds an ordinal.
func (v *view) packAt(ordinal int64) int {
	i, _ := slices.BinarySearch(v.starts, ordinal+1)
	return i - 1
}

// entryAt returns an entry that the caller must not change.
func (v *view) entryAt(ctx context.Context, ordinal int64) (*Entry, error) {
	if ordinal >= v.packed() {
		position := v.Through + 1 + ordinal - v.packed()
		r := v.recent[sort.Search(len(v.recent), func(i int) bool { return v.recent[i].last() >= position })]
		return &r.entries[position-r.first()], nil
	}
	i := v.packAt(ordinal)
	r, err := v.packs[i].reader(ctx)
	if err != nil {
		return nil, err
	}
	return r.entry(int(ordinal - v.starts[i]))
}

// candidates returns the ordinals in v whose key has a given hash.
func (k *keyIndex) candidates(ctx context.Context, v *view, hash uint32) ([]int64, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if err := k.extend(ctx, v); err != nil {
		return nil, err
	}
	var found []int64
	for ordinal := range k.table.Rows(hash) {
		if ordinal < v.count() {
			found = append(found, ordinal)
		}
	}
	older, _ := slices.BinarySearch(v.starts, k.from)
	k.probes, k.lacks = k.probes+older, lacking(k.lacks[:0], v.packs[:older], packindex.Key, hash)
	for i, lacks := range k.lacks {
		if lacks {
			continue
		}
		r, err := v.packs[i].reader(ctx)
		if err != nil {
			return nil, err
		}
		for _, row := range r.index.Find(nil, packindex.Key, hash) {
			found = append(found, v.starts[i]+int64(row))
		}
		if err := r.err(); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// extend takes in what v has beyond the table, and any older pack that is due.
func (k *keyIndex) extend(ctx context.Context, v *view) error {
	for k.to < v.count() {
		if k.to >= v.packed() {
			e, _ := v.entryAt(ctx, k.to) // in memory
			k.table.Add(packindex.Hash(e.Key), k.to)
			k.to++
			continue
		}
		i := v.packAt(k.to)
		if err := k.addPack(ctx, v, i, k.to, v.starts[i+1]); err != nil {
			return err
		}
		k.to = v.starts[i+1]
	}
	if k.from > 0 && k.probes >= probesPerLoad && k.to-k.from < maxKeysInMemory/4*3 {
		i := v.packAt(k.from - 1)
		if err := k.addPack(ctx, v, i, v.starts[i], k.from); err != nil {
			return err
		}
		k.from, k.probes = v.starts[i], 0
	}
	return nil
}

// addPack adds those of a pack's keys whose ordinals are in [from, to).
func (k *keyIndex) addPack(ctx context.Context, v *view, i int, from, to int64) error {
	r, err := v.packs[i].reader(ctx)
	if err != nil {
		return err
	}
	r.index.Keys(func(hash uint32, row int) {
		if ordinal := v.starts[i] + int64(row); from <= ordinal && ordinal < to {
			k.table.Add(hash, ordinal)
		}
	})
	return r.err()
}
