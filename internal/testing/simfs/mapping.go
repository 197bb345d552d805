package simfs

import (
	"bytes"
	"encoding/binary"
	"sync/atomic"
	"unsafe"
)

const wordSize = 8

// mapping is the memory that processes share for a file. They use it without
// the disk's lock, so the disk touches it only atomically.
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

// share returns the node's mapping, which covers the file as it first was.
func (d *Disk) share(n *node) mapping {
	if n.mapping == nil {
		data := make([]byte, n.cached.size)
		n.cached.read(data, 0)
		n.mapping = make(mapping, (len(data)+wordSize-1)/wordSize)
		n.mapping.store(data, 0)
		n.wasMapped = true
		d.mapped = append(d.mapped, n)
	}
	return n.mapping
}

// absorbMapping records what changed in shared memory as an unflushed write.
func (n *node) absorbMapping() {
	if n.mapping == nil {
		return
	}
	now := n.mapping.load()
	before := make([]byte, len(now))
	end := n.cached.read(before, 0)
	if bytes.Equal(now[:end], before[:end]) {
		return
	}
	for now[end-1] == before[end-1] {
		end--
	}
	n.record(edit{data: bytes.Clone(now[:end])})
}

// absorbMappings notes a state of shared memory that a power cut may bring back.
func (d *Disk) absorbMappings() {
	for _, n := range d.mapped {
		n.absorbMapping()
	}
}
