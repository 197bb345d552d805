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
	changes map[disk.Key]Change // under the catalog's lock
}

// put ignores a change if the queue is full. The next reader of changes finds it by its file.
func (q *byHandQueue) put(change Change) bool {
	if len(q.changes) >= feedKeys {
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
	err := log(slices.Collect(maps.Values(taken)))
	if err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		maps.Copy(taken, q.changes)
		q.changes = taken
	}
	return err
}
