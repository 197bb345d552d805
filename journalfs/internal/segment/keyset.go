package segment

import (
	"cmp"
	"context"
	"slices"

	"github.com/fsjournal/fsjournal/journalfs/internal/packindex"
)

// KeySet looks up many keys after one pass over the packs' indexes. Unlike [View.Lookup], it keeps nothing in memory
// for the journal's other keys.
type KeySet struct {
	view  *View
	found []keyPlace // in order of hash
	reads int
}

type keyPlace struct {
	hash    uint32
	ordinal int64
}

// FindKeys prepares to look up the keys with the given hashes.
func (v *View) FindKeys(ctx context.Context, hashes *packindex.HashSet) (*KeySet, error) {
	s := &KeySet{view: v}
	for i, p := range v.PackFiles {
		r, err := p.reader(ctx)
		if err != nil {
			return nil, err
		}
		r.index.FindKeys(hashes, func(hash uint32, row int) { s.found = append(s.found, keyPlace{hash, v.Starts[i] + int64(row)}) })
		if err := cmp.Or(r.err(), ctx.Err()); err != nil {
			return nil, err
		}
	}
	for ordinal := v.packed(); ordinal < v.Count(); ordinal++ {
		e, _ := v.entryAt(ctx, ordinal) // in memory
		s.found = append(s.found, keyPlace{packindex.Hash(e.Key), ordinal})
	}
	slices.SortFunc(s.found, func(a, b keyPlace) int { return cmp.Compare(a.hash, b.hash) })
	return s, nil
}

// Lookup is [View.Lookup] for one of the keys.
func (s *KeySet) Lookup(ctx context.Context, key string) (History, error) {
	const readsPerTrim = 256
	hash := packindex.Hash(key)
	i, _ := slices.BinarySearchFunc(s.found, hash, func(p keyPlace, hash uint32) int { return cmp.Compare(p.hash, hash) })
	ordinals := make([]int64, 0, 2)
	for ; i < len(s.found) && s.found[i].hash == hash; i++ {
		ordinals = append(ordinals, s.found[i].ordinal)
		s.reads++
		if s.reads%readsPerTrim == 0 {
			s.view.trimIndexes()
		}
	}
	return s.view.history(ctx, key, ordinals)
}
