package packindex

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"sort"
	"sync/atomic"
)

const (
	verbTotalsSize = 16
	maxVerbBytes   = MaxRows * (1 + 255 + verbTotalsSize)
)

// Index is an open index. It is safe for concurrent use, and keeps the blocks
// that it has read until [Index.Forget].
type Index struct {
	Source           Source
	Rows             int
	MinTime, MaxTime int64 // Unix seconds, inclusive
	Verbs            []Verb

	filters [Object + 1]fieldFilter
	file    io.ReaderAt
	columns [numColumns]columnReader
	cached  atomic.Int64

	columnsEnd int64
	checksums  atomic.Pointer[[]byte]
}

type columnReader struct {
	column
	offset int64
	blocks []atomic.Pointer[[]byte]
}

// Open reads the header of an index.
func Open(file io.ReaderAt) (*Index, error) {
	head := make([]byte, headerSize)
	if err := readFull(file, head, 0); err != nil {
		return nil, err
	}
	var h header
	if _, err := binary.Decode(head, order, &h); err != nil || !h.plausible() {
		return nil, ErrDamaged
	}
	// The length is not yet proved, so let the buffer grow with what is there.
	rest, err := io.ReadAll(io.NewSectionReader(file, int64(headerSize), int64(h.VerbBytes)+crcSize))
	if err != nil {
		return nil, err
	}
	if len(rest) != int(h.VerbBytes)+crcSize {
		return nil, ErrDamaged
	}
	verbs, sum := rest[:h.VerbBytes], order.Uint32(rest[h.VerbBytes:])
	if sum != crc32.Update(crc32.Checksum(head, castagnoli), castagnoli, verbs) {
		return nil, ErrDamaged
	}

	ix := &Index{Source: h.Source, Rows: int(h.Rows), MinTime: h.MinTime, MaxTime: h.MaxTime, file: file}
	if ix.Verbs, err = parseVerbs(verbs); err != nil {
		return nil, err
	}
	offset, blocks := int64(headerSize+len(rest)), (ix.Rows+blockRows-1)/blockRows
	for col, c := range h.Columns {
		ix.columns[col] = columnReader{c, offset, make([]atomic.Pointer[[]byte], blocks)}
		if c.Width > 0 {
			offset += int64(ix.Rows*int(c.Width) + blocks*crcSize)
		}
	}
	ix.columnsEnd = offset
	return ix, nil
}

func (h *header) plausible() bool {
	for _, c := range h.Columns {
		if c.Width > 8 {
			return false
		}
	}
	return h.Magic == magic && h.Rows > 0 && h.Rows <= MaxRows && h.VerbBytes <= maxVerbBytes
}

func parseVerbs(data []byte) ([]Verb, error) {
	var verbs []Verb
	for len(data) > 0 {
		end := 1 + int(data[0])
		if len(data) < end+verbTotalsSize {
			return nil, ErrDamaged
		}
		verbs = append(verbs, Verb{string(data[1:end]), int64(order.Uint64(data[end:])), int64(order.Uint64(data[end+8:]))})
		data = data[end+verbTotalsSize:]
	}
	return verbs, nil
}

func readFull(file io.ReaderAt, p []byte, offset int64) error {
	n, err := file.ReadAt(p, offset)
	switch {
	case n == len(p):
		return nil
	case errors.Is(err, io.EOF):
		return ErrDamaged
	}
	return err
}

// Cached returns how many bytes of blocks the index holds in memory.
func (ix *Index) Cached() int64 { return ix.cached.Load() }

// Forget drops the blocks held in memory.
func (ix *Index) Forget() {
	for col := range ix.columns {
		ix.forget(col)
	}
}

func (ix *Index) forget(col int) {
	blocks := ix.columns[col].blocks
	for i := range blocks {
		if data := blocks[i].Swap(nil); data != nil {
			ix.cached.Add(-int64(len(*data)))
		}
	}
}

// load reads a block. It leaves room to read any value as eight bytes.
func (ix *Index) load(col, block int) (*[]byte, error) {
	c := &ix.columns[col]
	size := min(blockRows, ix.Rows-block*blockRows) * int(c.Width)
	data := make([]byte, size+8)
	if err := readFull(ix.file, data[:size+crcSize], c.offset+int64(block*(blockRows*int(c.Width)+crcSize))); err != nil {
		return nil, err
	}
	if order.Uint32(data[size:]) != blockSum(ix.Source, col, block, data[:size]) {
		return nil, ErrDamaged
	}
	if c.blocks[block].CompareAndSwap(nil, &data) {
		ix.cached.Add(int64(len(data)))
	}
	return &data, nil
}

// Cursor reads an index for one goroutine. After a failure its answers are
// invalid, so check Err before acting on them.
type Cursor struct {
	*Index
	Err error
}

func (c *Cursor) value(col, row int) int64 {
	column := &c.columns[col]
	if column.Width == 0 {
		return column.Base
	}
	data := column.blocks[row/blockRows].Load()
	if data == nil {
		if c.Err == nil {
			data, c.Err = c.load(col, row/blockRows)
		}
		if c.Err != nil {
			return 0
		}
	}
	raw := order.Uint64((*data)[row%blockRows*int(column.Width):])
	return column.Base + int64(raw&(^uint64(0)>>(64-8*column.Width)))
}

// Position returns a row's position in the journal.
func (c *Cursor) Position(row int) int64 { return c.value(colGap, row) + int64(row) }

// Time returns when a row's activity occurred, in Unix seconds.
func (c *Cursor) Time(row int) int64 { return c.value(colTime, row) }

// Delta returns a row's quantity, negative for a cancellation.
func (c *Cursor) Delta(row int) int64 { return c.value(colDelta, row) }

// Verb returns the place of a row's verb in Verbs.
func (c *Cursor) Verb(row int) int { return int(c.value(colVerb, row)) }

// Span returns the offsets at which a row's line starts and ends in the pack.
func (c *Cursor) Span(row int) (start, end int64) {
	if row > 0 {
		start = c.value(colEnd, row-1)
	}
	return start, c.value(colEnd, row)
}

// LineSum returns the [LineSum] that a row's span had when the index was built.
func (c *Cursor) LineSum(row int) uint32 { return uint32(c.value(colLine, row)) }

// RowAfter returns the first row beyond a position, or Rows if there is none.
func (c *Cursor) RowAfter(position int64) int {
	return sort.Search(c.Rows, func(row int) bool { return c.Position(row) > position })
}

// Find appends, in ascending order, the rows whose field has a given hash.
func (c *Cursor) Find(rows []int, field Field, hash uint32) []int {
	c.countSearch(field)
	for i := c.lowerBound(int(field), int64(hash)<<rowBits); i < c.Rows; i++ {
		v := c.value(int(field), i)
		if v>>rowBits != int64(hash) || c.Err != nil {
			break
		}
		rows = append(rows, int(v&(MaxRows-1)))
	}
	return rows
}

// lowerBound finds the first value not below target. It interpolates, since hashes are spread evenly,
// and then searches outward, which touches little memory.
func (c *Cursor) lowerBound(col int, target int64) int {
	rowsBetween := func(from, to int64) int { return int((to - from) >> rowBits * int64(c.Rows) >> 32) }
	lo := rowsBetween(0, target)
	for range 2 {
		lo = min(max(lo+rowsBetween(c.value(col, lo), target), 0), c.Rows-1)
	}
	hi := lo
	for step := 4; lo > 0 && c.value(col, lo) >= target; step *= 2 {
		lo, hi = max(0, lo-step), lo
	}
	for step := 4; hi < c.Rows && c.value(col, hi) < target; step *= 2 {
		lo, hi = hi, min(c.Rows, hi+step)
	}
	return lo + sort.Search(hi-lo, func(i int) bool { return c.value(col, lo+i) >= target })
}

// Keys calls fn with every row and the hash of its key, unless it fails first.
// Nothing of the keys is kept, since the caller now has them.
func (c *Cursor) Keys(fn func(hash uint32, row int)) {
	for _, v := range c.whole(Key) {
		fn(uint32(v>>rowBits), int(v&(MaxRows-1)))
	}
	c.filters[Key].filter.Store(nil)
}

// whole returns a field's column, or nil if it fails. It keeps no block.
func (c *Cursor) whole(field Field) []int64 {
	defer c.forget(int(field))
	values := make([]int64, c.Rows)
	for i := range values {
		values[i] = c.value(int(field), i)
	}
	if c.Err != nil {
		return nil
	}
	return values
}

// Lacks reports true only if no row's field has the hash. It reads no file, and
// knows nothing until [Cursor.Find] has been called often.
func (ix *Index) Lacks(field Field, hash uint32) bool {
	f := ix.filters[field].filter.Load()
	if f == nil {
		return false
	}
	word, bits := f.place(hash)
	return *word&bits != bits
}

// countSearch builds a field's filter when it is due.
func (c *Cursor) countSearch(field Field) {
	ff := &c.filters[field]
	if ff.filter.Load() == nil && ff.searches.Add(1) > filterAfter+c.Source.Sum%filterSpread {
		if column := c.whole(field); column != nil {
			ff.filter.Store(new(newFilter(column)))
		}
	}
}
