package wal

import (
	"sync"

	"github.com/fsjournal/fsjournal/internal/disk"
)

// recentValues is the small values in the unretired records, read on first need.
type recentValues struct {
	mu      sync.Mutex
	retired uint32
	end     Pos // how far the log has been read
	values  map[disk.Version][]byte
}

// forgetRetired frees the values once a checkpoint has outdated them.
func (r *recentValues) forgetRetired(retired uint32) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.retired != retired {
		r.values = nil
	}
}
