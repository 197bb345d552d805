package packindex

import "slices"

// HashSet is the hashes of many keys, to be found together. It is not safe for concurrent use.
type HashSet struct {
	sorted []uint32
	starts []uint64 // a bit for each start of a hash, which rules out most others
	buf    []byte
}

const startBits = 22

// NewHashSet takes over a list of hashes.
func NewHashSet(hashes []uint32) *HashSet {
	slices.Sort(hashes)
	s := &HashSet{sorted: hashes, starts: make([]uint64, 1<<startBits/64)}
	for _, hash := range hashes {
		start := hash >> (32 - startBits)
		s.starts[start/64] |= 1 << (start % 64)
	}
	return s
}

// FindKeys calls fn with each row whose key's hash is in a set, unless it fails first. It reads the whole column
// at once, and keeps nothing of it.
func (c *Cursor) FindKeys(set *HashSet, fn func(hash uint32, row int)) {
	column := &c.columns[Key]
	width := int(column.Width)
	size := c.Rows*width + len(column.blocks)*crcSize
	set.buf = slices.Grow(set.buf[:0], size+8)[:size+8] // with room to read any value as eight bytes
	if width > 0 {
		c.Err = readFull(c.file, set.buf[:size], column.offset)
	}
	data, mask, base, starts := set.buf, ^uint64(0)>>(64-8*width), column.Base, (*[1 << startBits / 64]uint64)(set.starts)
	for block := 0; block < len(column.blocks) && c.Err == nil; block++ {
		rows := min(blockRows, c.Rows-block*blockRows)
		if width > 0 && order.Uint32(data[rows*width:]) != blockSum(c.Source, int(Key), block, data[:rows*width]) {
			c.Err = ErrDamaged
			return
		}
		for i := range rows {
			value := base + int64(order.Uint64(data[i*width:])&mask)
			hash := uint32(value >> rowBits)
			if start := hash >> (32 - startBits); starts[start/64]&(1<<(start%64)) == 0 {
				continue
			}
			if _, found := slices.BinarySearch(set.sorted, hash); found {
				fn(hash, int(value&(MaxRows-1)))
			}
		}
		data = data[rows*width+crcSize:]
	}
}
