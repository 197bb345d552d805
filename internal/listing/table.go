package listing

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"iter"
	"math/rand/v2"
	"sort"
	"strings"
	"sync/atomic"
	"unsafe"
)

const (
	blockSize   = 4096
	blockHeader = 6
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errDamaged = errors.New("a stored listing is damaged")
)

// block is a checksum, a count, the offset at which each record ends, and the records.
type block string

func (b block) uint16(at int) int { return int(b[at]) | int(b[at+1])<<8 }

func (b block) len() int { return b.uint16(4) }

func (b block) at(i int) record {
	start := blockHeader + 2*b.len()
	if i > 0 {
		start = b.uint16(blockHeader + 2*(i-1))
	}
	return record(b[start:b.uint16(blockHeader+2*i)])
}

func (b block) wellFormed() bool {
	end := blockHeader + 2*b.len()
	for i := 0; i < b.len() && end <= blockSize; i++ {
		next := b.uint16(blockHeader + 2*i)
		if next <= end {
			return false
		}
		end = next
	}
	return b.len() > 0 && end <= blockSize
}

// storage is where a table lies.
type storage interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
}

// table is sorted records in blocks, which never change. It is safe for concurrent use.
type table struct {
	file    storage
	seed    uint32                             // of its checksums, so that no other table's block passes
	firsts  []atomic.Pointer[record]           // of each block, once a search has needed it
	recent  [512]atomic.Pointer[numberedBlock] // by the remainders of their numbers
	users   atomic.Int32
	damaged atomic.Bool // a block could not be read
}

type numberedBlock struct {
	block
	number int
}

func newTable(file storage, seed uint32, blocks int) *table {
	t := &table{file: file, seed: seed, firsts: make([]atomic.Pointer[record], blocks)}
	t.users.Store(1)
	return t
}

// offsetOf leaves room for a file's header.
func offsetOf(number int) int64 { return int64(number+1) * blockSize }

func checksum(seed uint32, number int, data []byte) uint32 {
	return crc32.Update(seed+uint32(number), castagnoli, data[4:])
}

// writeTable takes over file if it succeeds.
func writeTable(file storage, records iter.Seq[record]) (*table, error) {
	seed, blocks, written := rand.Uint32(), 0, 0
	var out, text []byte
	var ends []int
	endBlock := func() {
		start := len(out)
		out = binary.LittleEndian.AppendUint16(append(out, 0, 0, 0, 0), uint16(len(ends)))
		for _, end := range ends {
			out = binary.LittleEndian.AppendUint16(out, uint16(blockHeader+2*len(ends)+end))
		}
		out = append(out, text...)
		out = append(out, make([]byte, start+blockSize-len(out))...)
		binary.LittleEndian.PutUint32(out[start:], checksum(seed, blocks, out[start:]))
		blocks, text, ends = blocks+1, text[:0], ends[:0]
	}
	for r := range records {
		if blockHeader+2*(len(ends)+1)+len(text)+len(r) > blockSize {
			endBlock()
		}
		if blocks-written == 64 {
			if _, err := file.WriteAt(out, offsetOf(written)); err != nil {
				return nil, err
			}
			out, written = out[:0], blocks
		}
		text = append(text, r...)
		ends = append(ends, len(text))
	}
	if len(ends) > 0 {
		endBlock()
	}
	if _, err := file.WriteAt(out, offsetOf(written)); err != nil {
		return nil, err
	}
	return newTable(file, seed, blocks), nil
}

func (t *table) release() {
	if t.users.Add(-1) == 0 {
		_ = t.file.Close() // what a failure may have lost fails its checksum
	}
}

// read returns "" for a block that does not exist or is damaged.
func (t *table) read(number int) block {
	if number < 0 || number >= len(t.firsts) {
		return ""
	}
	slot := &t.recent[number%len(t.recent)]
	if recent := slot.Load(); recent != nil && recent.number == number {
		return recent.block
	}
	data := make([]byte, blockSize)
	_, err := t.file.ReadAt(data, offsetOf(number))
	b := block(unsafe.String(&data[0], blockSize)) // nothing writes to data again
	if err != nil || binary.LittleEndian.Uint32(data) != checksum(t.seed, number, data) || !b.wellFormed() {
		t.damaged.Store(true)
		return ""
	}
	slot.Store(&numberedBlock{b, number})
	return b
}

func (t *table) first(number int) record {
	if first := t.firsts[number].Load(); first != nil {
		return *first
	}
	b := t.read(number)
	if b == "" {
		return ""
	}
	first := record(strings.Clone(string(b.at(0))))
	t.firsts[number].Store(&first)
	return first
}

// position is a place in a table. It is past the end if it has no block.
type position struct {
	table *table
	numberedBlock
	index int
}

// seek finds the first record from pivot on if step is 1, and the last one before pivot if it is -1.
func (t *table) seek(pivot record, step int) position {
	number := max(0, sort.Search(len(t.firsts), func(i int) bool { return t.first(i) >= pivot })-1)
	p := position{table: t, numberedBlock: numberedBlock{t.read(number), number}}
	if p.block != "" {
		p.index = sort.Search(p.len(), func(i int) bool { return p.at(i) >= pivot })
		p.move(min(step, 0))
	}
	return p
}

func (p *position) move(step int) {
	switch p.index += step; {
	case p.index >= p.len():
		p.numberedBlock, p.index = numberedBlock{p.table.read(p.number + 1), p.number + 1}, 0
	case p.index < 0:
		if p.numberedBlock = (numberedBlock{p.table.read(p.number - 1), p.number - 1}); p.block != "" {
			p.index = p.len() - 1
		}
	}
}

// record returns "" past the end.
func (p *position) record() record {
	if p.block == "" {
		return ""
	}
	return p.at(p.index)
}

func (t *table) has(r record) bool {
	p := t.seek(r, 1)
	return p.record() == r
}
