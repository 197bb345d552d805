// Package packindex builds and reads the index of one pack of journal entries.
//
// An index is a header and some columns of integers, cut into checksummed
// blocks. A reader fetches only the blocks that it needs, and damage in any of
// them is [ErrDamaged], never a wrong answer.
package packindex

import (
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/cespare/xxhash/v2"
)

// MaxRows is the most rows that one index holds.
const MaxRows = 1 << rowBits

// ErrDamaged means that the index is not as it was written, and must be built again.
var ErrDamaged = errors.New("damaged index")

// Field is a part of an entry that can be looked up by its [Hash].
type Field int

// The fields. Each is a column of hash<<16|row, in ascending order.
const (
	Key Field = iota
	Member
	Object
)

// The other columns hold one value per row.
const (
	colEnd   = int(Object) + 1 + iota // offset of the end of the row's line
	colGap                            // position minus row
	colTime                           // Unix seconds
	colDelta                          // quantity, negative for a cancellation
	colVerb                           // place in the header's list of verbs
	colLine                           // [LineSum] of the row's bytes in the pack
	numColumns
)

const (
	rowBits   = 16
	blockRows = 512
	crcSize   = 4
)

var (
	magic      = [8]byte{'f', 's', 'j', 'i', 'd', 'x', '2', '\n'}
	order      = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	headerSize = binary.Size(header{})
)

// Source identifies the pack that an index was built from.
type Source struct {
	Size    int64
	Sum     uint64 // XXH64 of its bytes
	ModTime int64  // Unix nanoseconds when Sum was checked; 0 for a file as the store wrote it
}

// header opens the file. The verbs follow, then a checksum of both.
type header struct {
	Magic            [8]byte
	Source           Source
	MinTime, MaxTime int64
	Rows, VerbBytes  uint32
	Columns          [numColumns]column
}

// column says how values are stored: less Base, in Width bytes each.
type column struct {
	Base  int64
	Width uint8
}

// Verb is a verb and its totals in the pack, net of cancellations.
type Verb struct {
	Name            string
	Count, Quantity int64
}

// Hash returns the hash under which a field's text is filed.
func Hash(s string) uint32 { return uint32(xxhash.Sum64String(s) >> 32) }

// LineSum returns the checksum of a row's bytes in the pack.
func LineSum(line []byte) uint32 { return crc32.Checksum(line, castagnoli) }

// blockSum is seeded with the pack's checksum and the block's place, so that no
// block passes for another, even one from another index.
func blockSum(src Source, col, block int, data []byte) uint32 {
	return crc32.Update(uint32(src.Sum)+uint32(col<<rowBits|block), castagnoli, data)
}

// ChecksumRows is how many rows lie between two of an index's running checksums.
const ChecksumRows = 128
