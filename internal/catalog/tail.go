package catalog

import (
	"sync/atomic"

	"github.com/fsjournal/fsjournal/internal/changelog"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/wal"
)

// Tail reads every change that the catalog makes after some point, to any key. All tails share
// one linked list, so a change costs the same however many there are. Unlike a [Feed], a tail
// lists no folder and leaves nothing out. Only one goroutine may read it.
type Tail struct {
	c    *Catalog
	last *link
}

// link is a change, or else the log records between two positions, which the catalog has missed.
type link struct {
	change   changelog.Change
	from, to wal.Pos
	next     atomic.Pointer[link]
}

// NewTail returns a tail that starts at the present. The caller must close it.
func (c *Catalog) NewTail() (*Tail, error) {
	c.tails.Add(1)
	if err := c.Follow(); err != nil {
		c.tails.Add(-1)
		return nil, err
	}
	c.mu.RLock() // or the tail could start within a batch
	defer c.mu.RUnlock()
	return &Tail{c, c.lastLink}, nil
}

// Close ends the tail.
func (t *Tail) Close() { t.c.tails.Add(-1) }

// Next returns the next change, if there is one. If missed is not nil, it stands for log records
// that the catalog has skipped, and the caller must find their changes in the change log.
func (t *Tail) Next() (change changelog.Change, missed *[2]wal.Pos, ok bool) {
	next := t.last.next.Load()
	if next == nil {
		return change, nil, false
	}
	t.last = next
	if next.to != 0 {
		missed = &[2]wal.Pos{next.from, next.to}
	}
	return next.change, missed, true
}

// appendLink needs the catalog's lock.
func (c *Catalog) appendLink(change changelog.Change, from, to wal.Pos) {
	if c.tails.Load() > 0 {
		l := &link{change: change, from: from, to: to}
		c.lastLink.next.Store(l)
		c.lastLink = l
	}
}

// Ahead returns the versions in the log records that [Catalog.NewestInLog] has read, and that are
// not visible yet.
func (c *Catalog) Ahead() (versions []disk.Version) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, record := range c.ahead.records {
		versions = append(versions, record.versions...)
	}
	return versions
}
