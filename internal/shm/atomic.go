//go:build !arm.6 || arm.7

package shm

import "sync/atomic"

func load64(word *uint64) uint64 { return atomic.LoadUint64(word) }

func compareAndSwap64(word *uint64, old, next uint64) bool {
	return atomic.CompareAndSwapUint64(word, old, next)
}
