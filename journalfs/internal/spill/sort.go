package spill

import (
	"bufio"
	"bytes"
	"cmp"
	"container/heap"
	"encoding/binary"
	"errors"
	"io"
	"slices"
)

// A run is a sorted series of records. Each has the lengths of its key and value, and then those two.
const headerSize = 4 + 4

// Sorter puts records in the byte order of their keys, equal keys in the order added.
type Sorter struct {
	RunBytes int // about how much to hold in memory
	Keep     int // if it is not 0, only so many of the first records are wanted

	file    File
	runs    []io.Reader
	buf     []byte
	records []place
}

// place is where a record starts in the buffer. The first bytes of its key settle most comparisons.
type place struct {
	prefix uint64
	start  int
}

const placeSize = 16

// Add copies a record in.
func (s *Sorter) Add(key, value []byte) error {
	start := len(s.buf)
	if need := headerSize + len(key) + len(value); cap(s.buf)-start < need {
		s.buf = slices.Grow(s.buf, min(3*start, s.RunBytes-start)+need)
	}
	s.buf = binary.LittleEndian.AppendUint32(s.buf, uint32(len(key)))
	s.buf = binary.LittleEndian.AppendUint32(s.buf, uint32(len(value)))
	s.buf = append(append(s.buf, key...), value...)
	var prefix [8]byte
	copy(prefix[:], key)
	s.records = append(s.records, place{binary.BigEndian.Uint64(prefix[:]), start})
	if len(s.buf)+placeSize*len(s.records) < s.RunBytes {
		return nil
	}
	s.sort()
	run, err := s.file.addFrom(s.writeRun)
	if err != nil {
		return err
	}
	s.runs, s.buf, s.records = append(s.runs, run), s.buf[:0], s.records[:0]
	return nil
}

func (s *Sorter) at(p place) (record, key []byte) {
	record = s.buf[p.start:]
	keyEnd := headerSize + binary.LittleEndian.Uint32(record)
	return record[:keyEnd+binary.LittleEndian.Uint32(record[4:])], record[headerSize:keyEnd]
}

func (s *Sorter) sort() {
	slices.SortFunc(s.records, func(a, b place) int {
		if a.prefix != b.prefix {
			return cmp.Compare(a.prefix, b.prefix)
		}
		_, keyA := s.at(a)
		_, keyB := s.at(b)
		return cmp.Or(bytes.Compare(keyA, keyB), cmp.Compare(a.start, b.start))
	})
	if s.Keep > 0 {
		s.records = s.records[:min(s.Keep, len(s.records))]
	}
}

func (s *Sorter) writeRun(w io.Writer) error {
	out := bufio.NewWriterSize(w, min(len(s.buf), 128<<10))
	for _, p := range s.records {
		record, _ := s.at(p)
		_, _ = out.Write(record) // Flush reports a failure
	}
	return out.Flush()
}

// Drain calls fn with each record in order, until it fails. A record is good only during the call. The Sorter is
// then of no further use.
func (s *Sorter) Drain(fn func(key, value []byte) error) error {
	s.sort()
	if len(s.runs) == 0 {
		for _, p := range s.records {
			record, key := s.at(p)
			if err := fn(key, record[headerSize+len(key):]); err != nil {
				return err
			}
		}
		return nil
	}
	last, err := s.file.addFrom(s.writeRun)
	if err != nil {
		return err
	}
	s.runs, s.buf, s.records = append(s.runs, last), nil, nil
	return s.merge(fn)
}

func (s *Sorter) merge(fn func(key, value []byte) error) error {
	var heads runHeap
	bufferSize := min(max(s.RunBytes/2/len(s.runs), 4<<10), 64<<10)
	for i, run := range s.runs {
		h := &runHead{in: bufio.NewReaderSize(run, bufferSize), order: i}
		if err := h.advance(); err == nil {
			heap.Push(&heads, h)
		} else if !errors.Is(err, io.EOF) {
			return err
		}
	}
	for n := 0; len(heads) > 0 && (s.Keep == 0 || n < s.Keep); n++ {
		if err := fn(heads[0].key, heads[0].value); err != nil {
			return err
		}
		switch err := heads[0].advance(); {
		case err == nil:
			heap.Fix(&heads, 0)
		case errors.Is(err, io.EOF):
			heap.Pop(&heads)
		default:
			return err
		}
	}
	return nil
}

// Close discards what was added.
func (s *Sorter) Close() error { return s.file.Close() }

type runHead struct {
	in              *bufio.Reader
	order           int
	header          [headerSize]byte
	buf, key, value []byte
}

func (h *runHead) advance() error {
	if _, err := io.ReadFull(h.in, h.header[:]); err != nil {
		return err
	}
	keySize := int(binary.LittleEndian.Uint32(h.header[:]))
	size := keySize + int(binary.LittleEndian.Uint32(h.header[4:]))
	h.buf = slices.Grow(h.buf[:0], size)[:size]
	h.key, h.value = h.buf[:keySize], h.buf[keySize:]
	_, err := io.ReadFull(h.in, h.buf)
	return err
}

type runHeap []*runHead

func (r runHeap) Len() int      { return len(r) }
func (r runHeap) Swap(a, b int) { r[a], r[b] = r[b], r[a] }
func (r *runHeap) Push(x any)   { *r = append(*r, x.(*runHead)) }

func (r runHeap) Less(a, b int) bool {
	return cmp.Or(bytes.Compare(r[a].key, r[b].key), r[a].order-r[b].order) < 0
}

func (r *runHeap) Pop() any {
	last := (*r)[len(*r)-1]
	*r = (*r)[:len(*r)-1]
	return last
}
