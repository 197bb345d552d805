//go:build arm.6 && !arm.7

package shm

import "sync/atomic"

// For GOARM=6, Go's 64-bit atomics take a lock inside the process. The ARMv6K of a
// Raspberry Pi has the instructions that Go uses for GOARM=7, so these functions use
// them, and programs built either way can share a store.

func loadExclusive(word *uint64) uint64
func swapExclusive(word *uint64, old, next uint64) bool

// barrier orders memory accesses. Go knows how to do that on each processor.
func barrier() {
	var word uint32
	atomic.AddUint32(&word, 1)
}

func load64(word *uint64) uint64 {
	value := loadExclusive(word)
	barrier()
	return value
}

func compareAndSwap64(word *uint64, old, next uint64) bool {
	barrier()
	swapped := swapExclusive(word, old, next)
	barrier()
	return swapped
}
