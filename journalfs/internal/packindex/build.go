package packindex

import (
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"math/bits"
	"slices"
	"strings"
)

// Row is what an index keeps of one entry.
type Row struct {
	Key, Member, Object, Verb string
	Position, Time, Delta     int64
	End                       int64  // offset of the end of its line in the pack
	LineSum                   uint32 // of the bytes between the previous End and this
	Checksum                  uint64 // of the whole entry
}

// Builder collects 1 to [MaxRows] rows. The zero Builder is empty.
type Builder struct {
	Expect int // about how many rows will come, or 0

	columns [numColumns][]int64
	verbs   []Verb
	verbIDs map[string]int

	checksums []uint64 // the total before every ChecksumRows rows
	total     uint64
}

// Len returns the number of rows added.
func (b *Builder) Len() int { return len(b.columns[colEnd]) }

// Add appends a row.
func (b *Builder) Add(r Row) {
	row := int64(b.Len())
	b.addChecksum(r.Checksum)
	verb := b.verbID(r.Verb)
	b.verbs[verb].Count += int64(cmp.Compare(r.Delta, 0))
	b.verbs[verb].Quantity += r.Delta
	for col, value := range [numColumns]int64{
		Key:      int64(Hash(r.Key))<<rowBits | row,
		Member:   int64(Hash(r.Member))<<rowBits | row,
		Object:   int64(Hash(r.Object))<<rowBits | row,
		colEnd:   r.End,
		colGap:   r.Position - row,
		colTime:  r.Time,
		colDelta: r.Delta,
		colVerb:  int64(verb),
		colLine:  int64(r.LineSum),
	} {
		if len(b.columns[col]) == cap(b.columns[col]) {
			b.columns[col] = slices.Grow(b.columns[col], min(max(b.Expect-int(row), 7*int(row)+64), MaxRows-int(row)))
		}
		b.columns[col] = append(b.columns[col], value)
	}
}

func (b *Builder) verbID(name string) int {
	id, ok := b.verbIDs[name]
	if !ok {
		if b.verbIDs == nil {
			b.verbIDs = map[string]int{}
		}
		id, name = len(b.verbs), strings.Clone(name)
		b.verbIDs[name] = id
		b.verbs = append(b.verbs, Verb{Name: name})
	}
	return id
}

// Finish returns the index file. The Builder is of no further use.
func (b *Builder) Finish(src Source) []byte {
	spare := make([]int64, b.Len())
	for field := Key; field <= Object; field++ {
		sortByHash(b.columns[field], spare)
	}
	var verbs []byte
	for _, v := range b.verbs {
		verbs = append(append(verbs, byte(len(v.Name))), v.Name...)
		verbs = order.AppendUint64(order.AppendUint64(verbs, uint64(v.Count)), uint64(v.Quantity))
	}
	h := header{
		Magic: magic, Source: src, Rows: uint32(b.Len()), VerbBytes: uint32(len(verbs)),
		MinTime: slices.Min(b.columns[colTime]), MaxTime: slices.Max(b.columns[colTime]),
	}
	for col, values := range b.columns {
		base := slices.Min(values)
		h.Columns[col] = column{base, uint8((bits.Len64(uint64(slices.Max(values)-base)) + 7) / 8)}
	}

	out := make([]byte, 0, headerSize+len(verbs)+36*b.Len())
	out, _ = binary.Append(out, order, h) // cannot fail: the header's size is fixed
	out = append(out, verbs...)
	out = order.AppendUint32(out, crc32.Checksum(out, castagnoli))
	for col, values := range b.columns {
		out = appendColumn(out, &h, col, values)
	}
	return b.appendChecksums(out, src)
}

func appendColumn(out []byte, h *header, col int, values []int64) []byte {
	c := h.Columns[col]
	if c.Width == 0 {
		return out
	}
	for block := 0; block*blockRows < len(values); block++ {
		start := len(out)
		for _, v := range values[block*blockRows : min((block+1)*blockRows, len(values))] {
			out = order.AppendUint64(out, uint64(v-c.Base))[:len(out)+int(c.Width)]
		}
		out = order.AppendUint32(out, blockSum(h.Source, col, block, out[start:]))
	}
	return out
}

// sortByHash is a radix sort. It is stable, so rows stay in order within a hash,
// and its even number of passes leaves the result in values.
func sortByHash(values, spare []int64) {
	for shift := rowBits; shift < rowBits+32; shift += 8 {
		var starts [257]int
		for _, v := range values {
			starts[int(byte(v>>shift))+1]++
		}
		for i := range 256 {
			starts[i+1] += starts[i]
		}
		for _, v := range values {
			digit := byte(v >> shift)
			spare[starts[digit]] = v
			starts[digit]++
		}
		values, spare = spare, values
	}
}

func (b *Builder) addChecksum(checksum uint64) {
	if b.Len()%ChecksumRows == 0 {
		b.checksums = append(b.checksums, b.total)
	}
	b.total += checksum
}

func (b *Builder) appendChecksums(out []byte, src Source) []byte {
	start := len(out)
	for _, sum := range append(b.checksums[1:], b.total) {
		out = order.AppendUint64(out, sum)
	}
	return order.AppendUint32(out, blockSum(src, numColumns, 0, out[start:]))
}
