package importer

import (
	"cmp"
	"encoding/binary"
	"math"
	"time"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/spill"
	"github.com/fsjournal/fsjournal/journalfs/internal/writer"
)

// How much of a file with positions is sorted in memory.
const sortRunBytes = 6 << 20

// rowSorter holds valid rows until all are read, and gives them back in order
// of position, with those that have none last. A row is kept as its numbers,
// the lengths of its texts, those texts and its context, which is several times
// quicker than JSON.
type rowSorter struct {
	sorter      spill.Sorter
	key, record []byte
}

func sortedTexts(e *entry.Entry) [5]*string {
	return [...]*string{(*string)(&e.Kind), &e.Key, &e.Member, &e.Verb, &e.Object}
}

func (s *rowSorter) add(line int64, e *entry.Entry) error {
	record := s.record[:0]
	for _, n := range [...]int64{line, e.Position, e.Quantity, e.OccurredAt.Unix(), e.RecordedAt.Unix()} {
		record = binary.AppendVarint(record, n)
	}
	texts := sortedTexts(e)
	for _, text := range texts {
		record = binary.AppendVarint(record, int64(len(*text)))
	}
	for _, text := range texts {
		record = append(record, *text...)
	}
	s.record, s.sorter.RunBytes = entry.AppendContext(record, e.Context), sortRunBytes
	s.key = binary.BigEndian.AppendUint64(s.key[:0], uint64(cmp.Or(e.Position, math.MaxInt64)))
	return s.sorter.Add(s.key, s.record)
}

func (s *rowSorter) drain(fn func(writer.Request) error) error {
	contexts := contextCache{}
	return s.sorter.Drain(func(_, record []byte) (err error) {
		var numbers [10]int64
		for i := range numbers {
			n, size := binary.Varint(record)
			numbers[i], record = n, record[size:]
		}
		r := writer.Request{Line: numbers[0]}
		e, rest := &r.Given, string(record)
		e.Position, e.Quantity = numbers[1], numbers[2]
		e.OccurredAt, e.RecordedAt = time.Unix(numbers[3], 0).UTC(), time.Unix(numbers[4], 0).UTC()
		for i, text := range sortedTexts(e) {
			*text, rest = rest[:numbers[5+i]], rest[numbers[5+i]:]
		}
		if e.Context, err = contexts.parse(rest); err != nil {
			return err
		}
		return fn(r)
	})
}

func (s *rowSorter) close() error { return s.sorter.Close() }
