package catalog

import (
	"bytes"
	"sync"
	"sync/atomic"
	"time"
)

// monoTime is a reading of the monotonic clock. A real reading is never zero.
type monoTime time.Duration

const (
	forever      monoTime = 1<<63 - 1
	unwatchedTTL          = monoTime(time.Second) // how long an unwatched listing or value stays fresh
)

const (
	maxCachedValue = 256 << 10
	valueOverhead  = 96
	entryOverhead  = 160
)

// cachedValue is an entry's slot in the cache. The slot is attached before the file is read, and
// detached at any sign of change, so a value that changes during the read is not served again.
//
// It does not point to its entry, which would keep that entry's whole block alive.
type cachedValue struct {
	expires    monoTime
	generation uint32      // of its folder
	holdsEntry bool        // the entry is in memory only for its value
	used       atomic.Bool // read since the last eviction pass
	data       atomic.Pointer[Content]
}

// Content is what a version's file holds.
type Content struct {
	Data   []byte
	Edited int64 // see [disk.Version.EditedAt]
}

// cache bounds the memory of values, with second-chance (clock) eviction.
type cache struct {
	limit int64

	mu    sync.Mutex
	size  int64
	queue []*cachedValue
}

func (c *cache) add(v *cachedValue, content Content) {
	data := content.Data
	if len(data) > maxCachedValue || int64(len(data)) > c.limit/4 {
		return
	}
	if !v.data.CompareAndSwap(nil, &Content{bytes.Clone(data), content.Edited}) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queue, c.size = append(c.queue, v), c.size+v.cost()
	for chances := len(c.queue); c.size > c.limit; chances-- {
		oldest := c.queue[0]
		c.queue[0], c.queue = nil, c.queue[1:]
		if chances > 0 && oldest.used.Swap(false) {
			c.queue = append(c.queue, oldest)
			continue
		}
		c.size -= oldest.cost()
		oldest.data.Store(nil)
	}
}

func (v *cachedValue) cost() int64 {
	cost := int64(cap(v.data.Load().Data)) + valueOverhead
	if v.holdsEntry {
		cost += entryOverhead
	}
	return cost
}
