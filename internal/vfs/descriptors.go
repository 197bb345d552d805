package vfs

import (
	"sync"
	"time"
)

// retryOpen calls open again for about a second, while its failure is one that
// soon passes.
func retryOpen[T any](open func() (T, error)) (T, error) {
	for pause := 100 * time.Microsecond; ; pause += pause / 4 {
		v, err := open()
		if err == nil || !isTransient(err) || pause > 200*time.Millisecond {
			return v, err
		}
		time.Sleep(pause)
	}
}

// retryCall is retryOpen for a call that returns only an error.
func retryCall(call func() error) error {
	_, err := retryOpen(func() (struct{}, error) { return struct{}{}, call() })
	return err
}

// DescriptorShare is how many descriptors one use, such as key locks, may keep
// open at a time without starving the rest of the process.
var DescriptorShare = sync.OnceValue(func() int {
	return int(max(2, min(descriptorLimit()/8, 4096)))
})
