package collector

import (
	"slices"

	"github.com/fsjournal/fsjournal/internal/disk"
)

const (
	// expiriesEach is how many expiries share a record. That fits the log on a full disk.
	expiriesEach = 200
	maxReported  = 1 << 16
)

// commitExpiries logs each expiry among the plans once.
func (s *sweep) commitExpiries(plans []plan) error {
	for _, tombstone := range []bool{false, true} {
		var versions []disk.Version
		s.mu.Lock()
		for _, p := range plans {
			if p.expired.Live() && p.dropKey != tombstone && !s.reported[p.expired] {
				versions = append(versions, p.expired)
			}
		}
		s.mu.Unlock()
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
