package catalog

import (
	"maps"
	"slices"
	"sync"

	"github.com/fsjournal/fsjournal/internal/disk"
)

// byHandQueue holds each key's last change by hand, until a writer has logged it.
type byHandQueue struct {
	taking  sync.Mutex
	failed  bool                // the last attempt to log; under taking
	changes map[disk.Key]Change // under the catalog's lock
}

// queueByHand queues a change, and reports whether it did. Whatever a feed
// is given is queued, since its reader must also hear if the change is undone while no program runs.
// Any other change may be left for the next reader of changes to find by its file.
func (c *Catalog) queueByHand(change Change) bool {
	q := &c.byHand
	wanted := slices.ContainsFunc(c.feeds, func(feed *subscription) bool { return feed.wants(change.Key) })
	if c.garbage == nil || !wanted && (change.Unsure || len(q.changes) >= feedKeys) {
		return false
	}
	if q.changes == nil {
		q.changes = map[disk.Key]Change{}
	}
	q.changes[change.Key] = change
	return true
}

// TakeByHand calls log with the changes by hand that the catalog of a writable store has seen since
// the last call, if there are any. If log fails, they stay for the next call.
func (c *Catalog) TakeByHand(log func([]Change) error) error {
	q := &c.byHand
	q.taking.Lock()
	defer q.taking.Unlock()
	c.mu.Lock()
	taken := q.changes
	q.changes = nil
	c.mu.Unlock()
	if len(taken) == 0 {
		return nil
	}
	changes := slices.Collect(maps.Values(taken))
	for i, change := range changes {
		// After a failure, readers have seen states that the log lacks, so even a return to its state is news.
		changes[i].Unsure = change.Unsure && (!q.failed || change.Tombstone())
	}
	err := log(changes)
	q.failed = err != nil
	if err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		maps.Copy(taken, q.changes)
		q.changes = taken
	}
	return err
}
