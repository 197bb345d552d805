package simfs

import (
	"encoding/binary"
	"sync/atomic"
	"unsafe"
)

const wordSize = 8

// mapping is a file's mmap, which processes share. They use it without the disk's lock, so the disk
// accesses it only atomically.
type mapping []atomic.Uint64

func (m mapping) bytes() []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(m))), len(m)*wordSize)
}

func (m mapping) load() []byte {
	data := make([]byte, 0, len(m)*wordSize)
	for i := range m {
		data = binary.NativeEndian.AppendUint64(data, m[i].Load())
	}
	return data
}

// store copies in as much of p as the mapping covers.
func (m mapping) store(p []byte, off int64) {
	for len(p) > 0 && off/wordSize < int64(len(m)) {
		word := &m[off/wordSize]
		old := word.Load()
		var next [wordSize]byte
		binary.NativeEndian.PutUint64(next[:], old)
		n := copy(next[off%wordSize:], p)
		if word.CompareAndSwap(old, binary.NativeEndian.Uint64(next[:])) {
			p, off = p[n:], off+int64(n)
		}
	}
}
