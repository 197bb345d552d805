package packindex

import (
	"slices"
	"sync/atomic"
)

// A search of a column costs several cache misses, or a read of the file, and in
// a large journal most packs have nothing to find. So a column that is searched
// often gets a filter.
const (
	filterAfter  = 16 // this many searches cost about as much as building the filter
	filterSpread = 64 // a varying delay, so that one query does not build every pack's filter
	hashesInWord = 4  // two bytes per hash give one false positive in 200
)

// filter is a Bloom filter with all of a hash's bits in one word.
type filter []uint64

func (f filter) place(hash uint32) (word *uint64, bits uint64) {
	mixed := uint64(hash) * 0x9E3779B97F4A7C15 // the word has used up the hash's top bits
	bits = 1<<(mixed>>58) | 1<<(mixed>>52&63) | 1<<(mixed>>46&63) | 1<<(mixed>>40&63)
	return &f[uint64(hash)*uint64(len(f))>>32], bits
}

// newFilter builds a filter from a field's column, which it overwrites.
func newFilter(column []int64) filter {
	column = slices.CompactFunc(column, func(a, b int64) bool { return a>>rowBits == b>>rowBits })
	f := make(filter, len(column)/hashesInWord+1)
	for _, v := range column {
		word, bits := f.place(uint32(v >> rowBits))
		*word |= bits
	}
	return f
}

// fieldFilter is a field's filter, once that is worth having.
type fieldFilter struct {
	filter   atomic.Pointer[filter]
	searches atomic.Uint64
}
