package vfs

import (
	"errors"
	"sync"
	"syscall"
	"time"
)

// withDescriptor calls open until a descriptor is free, for about a second.
// Many goroutines that each need one briefly can then share a low limit.
func withDescriptor[T any](open func() (T, error)) (T, error) {
	for pause := 100 * time.Microsecond; ; pause += pause / 4 {
		v, err := open()
		if err == nil || !errors.Is(err, syscall.EMFILE) || pause > 200*time.Millisecond {
			return v, err
		}
		time.Sleep(pause)
	}
}

// DescriptorShare is how many descriptors one use, such as key locks, may keep
// open at a time without starving the rest of the process.
var DescriptorShare = sync.OnceValue(func() int {
	return int(max(2, min(descriptorLimit()/8, 4096)))
})
