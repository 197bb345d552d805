package wal

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/disk"
)

const testSalt = 0x5a17_5a17_5a17_5a17

func sampleOps(key string) []Op {
	return []Op{{Version: disk.Version{Key: disk.Key{Class: "c", Name: key}, Time: 7, Ext: "txt"}, Data: []byte("value")}}
}

// appendRecord adds a record of generation 1 to a log.
func appendRecord(log []byte, ops []Op, flushed int) []byte {
	record := encode(nil, ops)
	fillHeader(record, testSalt, startOf(1)+Pos(len(log)), startOf(1)+Pos(flushed), 7)
	return append(log, record...)
}

func scan(log []byte, gen uint32) (records []Record, s *scanner) {
	s = &scanner{file: bytes.NewReader(log), salt: testSalt, pos: startOf(gen), limit: int64(len(log))}
	for {
		record, _, err := s.next()
		if err != nil {
			return records, s
		}
		records = append(records, record)
	}
}

func TestEveryDamagedByteIsNoticed(t *testing.T) {
	first := appendRecord(nil, sampleOps("a"), 0)
	for flushed, committed := range map[int]bool{0: false, len(first): true} {
		log := appendRecord(bytes.Clone(first), sampleOps("b"), flushed)
		records, _ := scan(log, 1)
		require.Len(t, records, 2)
		assert.Equal(t, sampleOps("b"), records[1].Ops)
		stale, _ := scan(log, 3)
		assert.Empty(t, stale)

		for i := range first {
			log[i] ^= 0x10
			records, s := scan(log, 1)
			damage, err := s.flushedLater()
			require.NoError(t, err)
			assert.Empty(t, records)
			assert.Equal(t, committed, damage)
			log[i] ^= 0x10
		}
	}
}

// FuzzLog reads any bytes as a log, and as the body of a record whose checksums hold.
func FuzzLog(f *testing.F) {
	f.Add(appendRecord(appendRecord(nil, sampleOps("a"), 0), sampleOps("b/c"), 0))
	f.Add(encode(nil, sampleOps("../a"))[headerSize:])
	f.Add([]byte{0xff, 0xff, 0xff, 0xff, 0x0f})
	f.Fuzz(func(t *testing.T, data []byte) {
		sealed := append(make([]byte, headerSize), data...)
		fillHeader(sealed, testSalt, startOf(1), 0, 0)
		for _, log := range [][]byte{data, sealed} {
			records, s := scan(log, 1)
			_, err := s.flushedLater()
			require.NoError(t, err)
			for _, r := range records {
				require.LessOrEqual(t, r.End.offset(), int64(len(log)))
				again, ok := decode(encode(nil, r.Ops)[headerSize:])
				require.True(t, ok)
				require.Equal(t, r.Ops, again)
			}
		}
	})
}
