package catalog

import (
	"maps"
	"slices"
)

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
