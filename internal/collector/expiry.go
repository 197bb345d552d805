package collector

import (
	"errors"
	"maps"
	"slices"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/wal"
)

const (
	// expiriesEach is how many expiries share a record. That fits the log on a full disk.
	expiriesEach = 200
	maxReported  = 1 << 16
)

// commitExpiries logs each expiry among the plans once, and returns the plans that may go
// ahead. A failure postpones only the expired keys of its class.
func (s *sweep) commitExpiries(plans []plan) []plan {
	byClass := map[string][]plan{}
	for _, p := range plans {
		if p.expired.Live() {
			byClass[p.expired.Class] = append(byClass[p.expired.Class], p)
		}
	}
	failures := map[string]error{}
	var busy error // the log is, so the other classes would wait for it in vain
	for _, class := range slices.Sorted(maps.Keys(byClass)) {
		err := busy
		if err == nil {
			err = s.commitClassExpiries(byClass[class])
		}
		if errors.Is(err, wal.ErrTryLater) {
			busy = err
		}
		failures[class] = err
	}
	return slices.DeleteFunc(plans, func(p plan) bool {
		return p.expired.Live() && !s.succeeded(p.successor.Key, failures[p.expired.Class])
	})
}

func (s *sweep) commitClassExpiries(plans []plan) error {
	for _, tombstone := range []bool{false, true} {
		var versions []disk.Version
		s.mu.Lock()
		for _, p := range plans {
			if p.dropKey != tombstone && !s.reported[p.expired] {
				versions = append(versions, p.expired)
			}
		}
		s.mu.Unlock()
		if tombstone {
			for _, v := range versions {
				s.catalog.Poll(v.Folder()) // or the tombstone could hide a file that a person has just added
			}
		}
		for chunk := range slices.Chunk(versions, expiriesEach) {
			if err := s.expire(s.ctx, chunk, tombstone); err != nil {
				return err
			}
			if !tombstone {
				s.rememberExpiries(chunk)
			}
		}
	}
	return nil
}

// rememberExpiries keeps a key that is in use from being reported at every pass.
func (c *Collector) rememberExpiries(versions []disk.Version) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.reported) > maxReported {
		c.reported = map[disk.Version]bool{}
	}
	for _, v := range versions {
		c.reported[v] = true
	}
}

func (c *Collector) forgetExpiry(v disk.Version) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.reported, v)
	if len(c.reported) == 0 && v.Live() {
		c.reported = map[disk.Version]bool{} // a map never shrinks by itself
	}
}
