package shm

import (
	"encoding/binary"
	"errors"
	"sync"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// needsLock is true where the processor has no 64-bit atomic instructions. Go then
// takes a lock inside the process, which other processes know nothing of.
var needsLock = !has64BitAtomics

// lockedFile reads and writes 64-bit words under the file's lock. It uses system
// calls and not the mapping, so that a process cannot die between a word's halves.
type lockedFile struct {
	mu   sync.Mutex
	file vfs.File
}

func (l *lockedFile) do(a access) (value uint64, swapped bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.file.Lock(); err != nil {
		return 0, false, err
	}
	var word [8]byte
	_, err = l.file.ReadAt(word[:], int64(a.offset))
	value = binary.NativeEndian.Uint64(word[:])
	swapped = err == nil && a.swap && value == a.old
	if swapped {
		binary.NativeEndian.PutUint64(word[:], a.next)
		_, err = l.file.WriteAt(word[:], int64(a.offset))
	}
	return value, swapped, errors.Join(err, l.file.Unlock())
}

// access is one atomic operation: a load, or else a compare-and-swap.
type access struct {
	offset, size uintptr
	swap         bool
	old, next    uint64
}
