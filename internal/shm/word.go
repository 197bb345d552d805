package shm

import "unsafe"

// Word is an integer in a [Region]. Its methods are atomic across processes.
type Word[T uint32 | uint64 | int64] struct {
	region *Region
	offset uintptr
}

// WordAt returns the word at an offset, which must be a multiple of the word's size.
func WordAt[T uint32 | uint64 | int64](r *Region, offset int) Word[T] {
	return Word[T]{r, uintptr(offset)}
}

// Load returns the word's value.
func (w Word[T]) Load() T {
	value, _ := w.region.do(access{offset: w.offset, size: unsafe.Sizeof(T(0))})
	return T(value)
}

// update writes only if the value changes, which keeps the page clean more often.
func (w Word[T]) update(change func(old T) T) {
	for done := false; !done; {
		old := w.Load()
		next := change(old)
		if next == old {
			return
		}
		_, done = w.region.do(access{w.offset, unsafe.Sizeof(old), true, uint64(old), uint64(next)})
	}
}

// Store sets the word.
func (w Word[T]) Store(value T) { w.update(func(T) T { return value }) }

// Add adds to the word.
func (w Word[T]) Add(delta T) { w.update(func(old T) T { return old + delta }) }

// Raise makes the word at least value.
func (w Word[T]) Raise(value T) { w.update(func(old T) T { return max(old, value) }) }

// Flag is a boolean in a [Region]. It takes four bytes.
type Flag struct{ word Word[uint32] }

// FlagAt returns the flag at an offset, which must be a multiple of four.
func FlagAt(r *Region, offset int) Flag { return Flag{WordAt[uint32](r, offset)} }

// Load reports whether the flag is set.
func (f Flag) Load() bool { return f.word.Load() != 0 }

// Store sets or clears the flag.
func (f Flag) Store(set bool) {
	var value uint32
	if set {
		value = 1
	}
	f.word.Store(value)
}
