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

// A run is a sorted series of records, each framed by its key and length.
const frameSize = 8 + 4

// Sorter puts records in order of an integer key, equal keys in the order added.
type Sorter struct {
	RunBytes int // how much to hold in memory

	file   File
	runs   []io.Reader
	buf    []byte
	frames []frame
}

type frame struct {
	key        int64
	start, end int
}

// Add copies a record in.
func (s *Sorter) Add(key int64, record []byte) error {
	start := len(s.buf)
	if need := frameSize + len(record); cap(s.buf)-start < need {
		s.buf = slices.Grow(s.buf, min(3*start, s.RunBytes-start)+need)
	}
	s.buf = binary.LittleEndian.AppendUint64(s.buf, uint64(key))
	s.buf = append(binary.LittleEndian.AppendUint32(s.buf, uint32(len(record))), record...)
	s.frames = append(s.frames, frame{key, start, len(s.buf)})
	if len(s.buf) < s.RunBytes {
		return nil
	}
	run, err := s.file.Add(s.sortedRun())
	if err != nil {
		return err
	}
	s.runs, s.buf, s.frames = append(s.runs, run), s.buf[:0], s.frames[:0]
	return nil
}

func (s *Sorter) sortedRun() []byte {
	byKey := func(a, b frame) int { return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.start, b.start)) }
	if slices.IsSortedFunc(s.frames, byKey) {
		return s.buf
	}
	slices.SortFunc(s.frames, byKey)
	run := make([]byte, 0, len(s.buf))
	for _, f := range s.frames {
		run = append(run, s.buf[f.start:f.end]...)
	}
	return run
}

// Drain calls fn with each record in order, until it fails. A record is good
// only during the call.
func (s *Sorter) Drain(fn func(record []byte) error) error {
	var heads runHeap
	for i, run := range append(s.runs, bytes.NewReader(s.sortedRun())) {
		h := &runHead{in: bufio.NewReaderSize(run, 64<<10), order: i}
		if err := h.advance(); err == nil {
			heap.Push(&heads, h)
		} else if !errors.Is(err, io.EOF) {
			return err
		}
	}
	for len(heads) > 0 {
		if err := fn(heads[0].record); err != nil {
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
	in     *bufio.Reader
	order  int
	frame  [frameSize]byte
	key    int64
	record []byte
}

func (h *runHead) advance() error {
	if _, err := io.ReadFull(h.in, h.frame[:]); err != nil {
		return err
	}
	size := int(binary.LittleEndian.Uint32(h.frame[8:]))
	h.key, h.record = int64(binary.LittleEndian.Uint64(h.frame[:])), slices.Grow(h.record[:0], size)[:size]
	_, err := io.ReadFull(h.in, h.record)
	return err
}

type runHeap []*runHead

func (r runHeap) Len() int      { return len(r) }
func (r runHeap) Swap(a, b int) { r[a], r[b] = r[b], r[a] }
func (r *runHeap) Push(x any)   { *r = append(*r, x.(*runHead)) }

func (r runHeap) Less(a, b int) bool {
	return r[a].key < r[b].key || r[a].key == r[b].key && r[a].order < r[b].order
}

func (r *runHeap) Pop() any {
	last := (*r)[len(*r)-1]
	*r = (*r)[:len(*r)-1]
	return last
}
