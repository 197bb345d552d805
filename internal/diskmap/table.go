package diskmap

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"strings"
)

const blockSize = 4 << 10

// table is sorted entries in blocks. An entry is three varints: how many bytes its key shares with the
// one before it in the block, how many more it has, and the length of its value. Those bytes follow.
type table struct {
	spills int      // how many times the recent entries have gone into it
	file   *os.File // nil if none could be made
	named  bool     // the file could not be unlinked while it is open
	blocks []block
	last   string // the greatest key

	cached   []entry // the block that get has read last
	cachedAt int
}

type block struct {
	first  string // its least key
	offset int64
	size   int
	data   []byte // only if it could not be written
}

func (t *table) fill(from *Cursor) error {
	if file, err := os.CreateTemp("", "fsjournal-"); err == nil {
		t.file, t.named = file, os.Remove(file.Name()) != nil
	}
	var next block
	var data []byte
	for from.Next() {
		shared := 0
		if len(data) == 0 {
			next.first = strings.Clone(from.Key)
		} else {
			shared = sharedPrefix(t.last, from.Key)
		}
		for _, n := range [...]int{shared, len(from.Key) - shared, len(from.Value)} {
			data = binary.AppendUvarint(data, uint64(n))
		}
		data, t.last = append(append(data, from.Key[shared:]...), from.Value...), from.Key
		if len(data) >= blockSize {
			t.write(next, data)
			next.offset, data = next.offset+int64(len(data)), data[:0]
		}
	}
	if len(data) > 0 {
		t.write(next, data)
	}
	return from.Err
}

func sharedPrefix(a, b string) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

func (t *table) write(b block, data []byte) {
	b.size = len(data)
	if _, err := t.file.WriteAt(data, b.offset); err != nil { // also if the file is nil
		b.data = bytes.Clone(data)
	}
	t.blocks = append(t.blocks, b)
}

func (t *table) read(b block) ([]entry, error) {
	data := b.data
	if data == nil {
		data = make([]byte, b.size)
		if _, err := t.file.ReadAt(data, b.offset); err != nil {
			return nil, fmt.Errorf("read a temporary file: %s", err.Error()) // which must not pass for an error of the job's own files
		}
	}
	entries := make([]entry, 0, 128)
	text, key := string(data), ""
	for at := 0; at < len(text); {
		var lengths [3]int
		for i := range lengths {
			n, size := binary.Uvarint(data[at:])
			lengths[i], at = int(n), at+size
		}
		value := at + lengths[1]
		key, at = key[:lengths[0]]+text[at:value], value+lengths[2]
		entries = append(entries, entry{key, text[value:at]})
	}
	return entries, nil
}

// blockOf returns the index of the last block that starts at or before a key, or -1.
func blockOf(blocks []block, key string) int {
	at, isFirst := slices.BinarySearchFunc(blocks, key, func(b block, key string) int { return strings.Compare(b.first, key) })
	if !isFirst {
		at--
	}
	return at
}

func search(entries []entry, key string) (at int, found bool) {
	return slices.BinarySearchFunc(entries, key, func(e entry, key string) int { return strings.Compare(e.key, key) })
}

func (t *table) get(key string) (value string, found bool, err error) {
	at := blockOf(t.blocks, key)
	if at < 0 || key > t.last {
		return "", false, nil
	}
	if t.cached == nil || t.cachedAt != at {
		t.cachedAt = at
		t.cached, err = t.read(t.blocks[at])
	}
	i, found := search(t.cached, key)
	if found {
		value = t.cached[i].value
	}
	return value, found, err
}

// close has nothing to lose, and so reports no error.
func (t *table) close() {
	_ = t.file.Close()
	if t.named {
		_ = os.Remove(t.file.Name())
	}
}
