package packindex

import (
	"errors"
	"fmt"
)

// ErrNoChecksums means that an index ends after its columns. It is good for
// everything but [Cursor.ChecksumBefore].
var ErrNoChecksums = fmt.Errorf("%w: it has no running checksums", ErrDamaged)

// ChecksumBefore returns the sum of the [Row.Checksum] of all rows before a row,
// which must be a multiple of [ChecksumRows] or the number of rows.
func (c *Cursor) ChecksumBefore(row int) uint64 {
	if row == 0 {
		return 0
	}
	data := c.checksums.Load()
	if data == nil {
		if c.Err == nil {
			data, c.Err = c.loadChecksums()
		}
		if c.Err != nil {
			return 0
		}
	}
	return order.Uint64((*data)[(row-1)/ChecksumRows*8:])
}

func (ix *Index) loadChecksums() (*[]byte, error) {
	size := (ix.Rows + ChecksumRows - 1) / ChecksumRows * 8
	data := make([]byte, size+crcSize)
	err := readFull(ix.file, data, ix.columnsEnd)
	if errors.Is(err, ErrDamaged) {
		return nil, ErrNoChecksums
	}
	if err != nil {
		return nil, err
	}
	if order.Uint32(data[size:]) != blockSum(ix.Source, numColumns, 0, data[:size]) {
		return nil, ErrDamaged
	}
	ix.checksums.Store(&data)
	return &data, nil
}
