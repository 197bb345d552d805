package segment

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
)

const (
	// KeyRecordSize is the size of a [KeyRecord].
	KeyRecordSize = 16
	// MaxKeyFileEntries keeps a key file small enough to rewrite on a full disk.
	MaxKeyFileEntries = MaxPackEntries

	keyDigestSize   = 12
	recordsPerBlock = 256
	keyBlockSize    = recordsPerBlock*KeyRecordSize + crc32.Size

	searchesPerFilter = 256 // this many cost about as much as reading the whole file
	filterBitsPerKey  = 16
)

// KeyRecord is what remains of a trimmed entry: a digest of its key and kind, and then a short one of its verb,
// quantity and context. Neither depends on the member or the object, so an erasure has nothing to remove.
type KeyRecord [KeyRecordSize]byte

// NewKeyRecord returns the record of an entry.
func NewKeyRecord(salt string, a *entry.Activity, kind entry.Kind) KeyRecord {
	record := keyRecordPrefix(salt, a.Key, kind)
	content := strconv.AppendInt([]byte(a.Key+" "+a.Verb+" "), a.Quantity, 10)
	digest := digestOf(salt, 'a', string(entry.AppendContext(content, a.Context)))
	copy(record[keyDigestSize:], digest[:])
	return record
}

func keyRecordPrefix(salt, key string, kind entry.Kind) KeyRecord {
	return KeyRecord(digestOf(salt, kind[0], key))
}

func compareKeyRecords(a, b KeyRecord) int {
	return bytes.Compare(a[:keyDigestSize], b[:keyDigestSize])
}

// KeyFileInfo is a key file's row in the manifest.
type KeyFileInfo struct {
	Entries  int    `json:"entries"`
	Checksum uint64 `json:"checksum,string"` // of its records; it also names the file
}

// Key returns the key of the file.
func (f KeyFileInfo) Key() string { return fmt.Sprintf("%s%016x", TrimmedFolder, f.Checksum) }

func (f KeyFileInfo) blocks() int { return (f.Entries + recordsPerBlock - 1) / recordsPerBlock }

// blockSum is seeded so that no block passes for another, even one from another file.
func (f KeyFileInfo) blockSum(block int, records []byte) uint32 {
	return crc32.Update(uint32(f.Checksum)+uint32(block), castagnoli, records)
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// BuildKeyFile sorts records, and returns the file that holds them.
func BuildKeyFile(records []KeyRecord) (KeyFileInfo, []byte) {
	slices.SortFunc(records, compareKeyRecords)
	all := make([]byte, 0, len(records)*KeyRecordSize)
	for i := range records {
		all = append(all, records[i][:]...)
	}
	info := KeyFileInfo{len(records), xxhash.Sum64(all)}
	data := make([]byte, 0, len(all)+info.blocks()*crc32.Size)
	for block := range slices.Chunk(all, recordsPerBlock*KeyRecordSize) {
		sum := info.blockSum(len(data)/keyBlockSize, block)
		data = binary.LittleEndian.AppendUint32(append(data, block...), sum)
	}
	return info, data
}

// KeyFile holds the sorted records of trimmed entries, in blocks with checksums. A search reads about one block.
// A file that is searched often gets a Bloom filter in memory.
type KeyFile struct {
	KeyFileInfo
	keys     *Keyspace
	searches atomic.Int64
	filter   atomic.Pointer[[]byte]
}

// Records reads and verifies the whole file.
func (f *KeyFile) Records() ([]KeyRecord, error) { return f.read(0, f.blocks()) }

// read returns the records of the blocks in [from, to).
func (f *KeyFile) read(from, to int) ([]KeyRecord, error) {
	file, err := f.keys.files.acquire(f.Key())
	if isNotFound(err) {
		return nil, &StaleError{Cause: Damaged(f.keys.Class+"/"+f.Key(), "the file is missing; restore it from a backup")}
	}
	if err != nil {
		return nil, err
	}
	defer f.keys.files.release(file)
	count := min(to*recordsPerBlock, f.Entries) - from*recordsPerBlock
	data := make([]byte, count*KeyRecordSize+(to-from)*crc32.Size)
	n, err := file.stream.ReadAt(data, int64(from*keyBlockSize))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	records := make([]KeyRecord, 0, count)
	for block := range slices.Chunk(data, keyBlockSize) {
		content, sum := block[:len(block)-crc32.Size], binary.LittleEndian.Uint32(block[len(block)-crc32.Size:])
		if n < len(data) || sum != f.blockSum(from+len(records)/recordsPerBlock, content) {
			return nil, &StaleError{Cause: Damaged(f.keys.DB.Path(file.stream.Version), "it does not match its checksums; restore it from a backup")}
		}
		for record := range slices.Chunk(content, KeyRecordSize) {
			records = append(records, KeyRecord(record))
		}
	}
	return records, nil
}

// find returns the record that has the same key and kind as want.
func (f *KeyFile) find(want KeyRecord) (record KeyRecord, found bool, err error) {
	if lacks, err := f.lacks(want); err != nil || lacks {
		return record, false, err
	}
	// Digests are spread evenly, so the first guess is the right block or its neighbour.
	block := int(uint64(binary.BigEndian.Uint32(want[:])) * uint64(f.Entries) >> 32 / recordsPerBlock)
	for low, high := 0, f.blocks(); low <= block && block < high; {
		records, err := f.read(block, block+1)
		if err != nil {
			return record, false, err
		}
		switch i, found := slices.BinarySearchFunc(records, want, compareKeyRecords); {
		case found:
			return records[i], true, nil
		case i == 0:
			high, block = block, block-1
		case i == len(records):
			low, block = block+1, block+1
		default:
			return record, false, nil
		}
	}
	return record, false, nil
}

// lacks reports whether the Bloom filter rules a record out. It builds the filter when that is due.
func (f *KeyFile) lacks(want KeyRecord) (bool, error) {
	if filter := f.filter.Load(); filter != nil {
		bits := f.filterBits(want)
		return slices.ContainsFunc(bits[:], func(bit uint32) bool { return (*filter)[bit/8]&(1<<(bit%8)) == 0 }), nil
	}
	if f.searches.Add(1)%searchesPerFilter != 0 {
		return false, nil
	}
	records, err := f.Records()
	if err != nil {
		return false, err
	}
	filter := make([]byte, f.Entries*filterBitsPerKey/8)
	for _, record := range records {
		for _, bit := range f.filterBits(record) {
			filter[bit/8] |= 1 << (bit % 8)
		}
	}
	f.filter.Store(&filter)
	return false, nil
}

func (f *KeyFile) filterBits(r KeyRecord) (bits [keyDigestSize / 4]uint32) {
	for i := range bits {
		bits[i] = binary.LittleEndian.Uint32(r[4*i:]) % uint32(f.Entries*filterBitsPerKey)
	}
	return bits
}
