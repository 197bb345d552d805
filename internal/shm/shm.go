// Package shm gives processes atomic words in a file that they all map.
//
// Using a word never crashes the process. The system raises SIGBUS if the file has
// been truncated, or if a full disk has no block for a changed page. The region's
// owner then hears of the fault and may clear it. Otherwise the region is detached:
// its words go on working, in private memory.
package shm

import (
	"errors"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// Size is the size of a region in bytes.
const Size = 4096

// Region is memory that is private, and zero, until it is attached to a file.
type Region struct {
	onFault func() (cleared bool)
	memory  atomic.Pointer[memory]

	mu       sync.Mutex
	attached []func() error // undoes each Attach; a goroutine may still be using an old one
}

// memory is where a region's words are.
type memory struct {
	base unsafe.Pointer
	file *lockedFile // nil if the memory is private or the processor needs no lock
}

// New returns a private region. The function onFault runs on the goroutine that
// met a fault, and must use no word.
func New(onFault func() (cleared bool)) *Region {
	r := &Region{onFault: onFault}
	r.Detach()
	return r
}

// Attach makes the region the first [Size] bytes of a file, and takes over the file.
func (r *Region) Attach(f vfs.File, writable bool) error {
	data, unmap, err := f.Map(Size, writable)
	if err != nil {
		return errors.Join(err, f.Close())
	}
	m, undo := &memory{base: unsafe.Pointer(&data[0])}, unmap
	if needsLock {
		m.file = &lockedFile{file: f}
		undo = func() error { return errors.Join(unmap(), f.Close()) }
	} else if err := f.Close(); err != nil {
		return errors.Join(err, unmap())
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.attached = append(r.attached, undo)
	r.memory.Store(m)
	return nil
}

// Detach makes the region private and zero again.
func (r *Region) Detach() {
	r.memory.Store(&memory{base: unsafe.Pointer(new([Size / 8]atomic.Uint64))})
}

// Close detaches the region and frees its mappings. No word may be in use.
func (r *Region) Close() (err error) {
	r.Detach()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, undo := range r.attached {
		err = errors.Join(err, undo())
	}
	r.attached = nil
	return err
}

// do returns the word's value for a load, and whether a swap took place.
func (r *Region) do(a access) (value uint64, swapped bool) {
	for {
		if value, swapped, ok := r.memory.Load().try(a); ok {
			return value, swapped
		}
		if !r.onFault() {
			r.Detach()
		}
	}
}

// try reports whether the access was made without a fault.
func (m *memory) try(a access) (value uint64, swapped, ok bool) {
	if m.file != nil && a.size == 8 {
		value, swapped, err := m.file.do(a)
		return value, swapped, err == nil
	}
	defer recoverFault(debug.SetPanicOnFault(true))
	switch word := unsafe.Add(m.base, a.offset); {
	case a.size == 8 && a.swap:
		return 0, compareAndSwap64((*uint64)(word), a.old, a.next), true
	case a.size == 8:
		return load64((*uint64)(word)), false, true
	case a.swap:
		return 0, atomic.CompareAndSwapUint32((*uint32)(word), uint32(a.old), uint32(a.next)), true
	default:
		return uint64(atomic.LoadUint32((*uint32)(word))), false, true
	}
}

// recoverFault ends a panic, which within try can only be a fault.
func recoverFault(panicOnFault bool) {
	debug.SetPanicOnFault(panicOnFault)
	_ = recover()
}
