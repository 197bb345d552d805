// Package keytable maps 32-bit hashes to row numbers, in 10 to 15 bytes of
// memory each. Several rows may share a hash. It is not safe for concurrent use.
package keytable

import "iter"

const (
	rowBits  = 40
	rowMask  = 1<<rowBits - 1
	tagBits  = 64 - rowBits
	tagMask  = 1<<tagBits - 1
	minSlots = 8
)

// Table is a set of (hash, row) pairs. The zero Table is empty.
type Table struct {
	// The hash's top byte picks a shard. Shards grow one by one, so growth
	// neither doubles the memory in use nor stalls a caller for long.
	shards [1 << (32 - tagBits)]shard
}

// A slot holds the rest of the hash above row+1, or 0 when free. Slots are
// probed linearly from a place proportional to the hash, so adding hashes in
// order touches memory in order.
type shard struct {
	slots []uint64
	used  int
}

// Add records a pair. Rows are below 2^40-1.
func (t *Table) Add(hash uint32, row int64) {
	s := &t.shards[hash>>tagBits]
	if s.used*5 >= len(s.slots)*4 {
		s.grow()
	}
	s.put(uint64(hash&tagMask)<<rowBits | uint64(row+1))
	s.used++
}

// Rows yields the rows that were added with hash, in no particular order.
func (t *Table) Rows(hash uint32) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		s, tag := &t.shards[hash>>tagBits], uint64(hash&tagMask)
		if s.used == 0 {
			return
		}
		for i := s.home(tag); s.slots[i] != 0; i = s.after(i) {
			if slot := s.slots[i]; slot>>rowBits == tag && !yield(int64(slot&rowMask)-1) {
				return
			}
		}
	}
}

func (s *shard) home(tag uint64) int { return int(tag * uint64(len(s.slots)) >> tagBits) }

func (s *shard) after(i int) int {
	if i+1 == len(s.slots) {
		return 0
	}
	return i + 1
}

func (s *shard) put(slot uint64) {
	i := s.home(slot >> rowBits)
	for s.slots[i] != 0 {
		i = s.after(i)
	}
	s.slots[i] = slot
}

func (s *shard) grow() {
	old := s.slots
	s.slots = make([]uint64, max(minSlots, len(old)+len(old)/2))
	for _, slot := range old {
		if slot != 0 {
			s.put(slot)
		}
	}
}
