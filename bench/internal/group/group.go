// Package group lets callers that arrive together share one flush.
package group

import "sync"

// Committer hands Flush all the items that came while the last call ran.
type Committer[T any] struct {
	Flush func([]T) error

	flushing sync.Mutex
	mu       sync.Mutex
	next     *batch[T]
}

type batch[T any] struct {
	items []T
	done  chan struct{}
	err   error
}

// Commit returns the outcome of the flush that took item.
func (c *Committer[T]) Commit(item T) error {
	c.mu.Lock()
	leads := c.next == nil
	if leads {
		c.next = &batch[T]{done: make(chan struct{})}
	}
	b := c.next
	b.items = append(b.items, item)
	c.mu.Unlock()

	if leads {
		c.flushing.Lock()
		c.mu.Lock()
		c.next = nil
		c.mu.Unlock()
		b.err = c.Flush(b.items)
		c.flushing.Unlock()
		close(b.done)
	}
	<-b.done
	return b.err
}
