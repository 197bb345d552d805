package collector

import (
	"context"

	"github.com/fsjournal/fsjournal/internal/disk"
)

// scrub erases a purge's values from the commit log, and its keys from the change log. A key
// that has a file keeps its changes: it was spared, or has been written again.
func (c *Collector) scrub(ctx context.Context, of scope) error {
	gone := map[disk.Key]bool{}
	return c.log.Scrub(ctx, func(k disk.Key) bool {
		if _, renamed := of.oldNames[k]; !renamed && !of.covers(k) {
			return false
		}
		if _, known := gone[k]; !known {
			versions, err := c.catalog.Versions(context.WithoutCancel(ctx), k)
			gone[k] = err != nil || len(versions) == 0
		}
		return gone[k]
	})
}
