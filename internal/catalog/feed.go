package catalog

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// Change is a key's new newest version.
type Change struct {
	disk.Version
	Skipped bool // earlier changes to the key may not have been given
	created bool // the key had no version before those changes
}

// Gap is the change that says that deleted keys of a class may have been left out.
func Gap(class string) Change {
	return Change{Version: disk.Version{Key: disk.Key{Class: class}}, Skipped: true}
}

const (
	refreshEvery = 500 * time.Millisecond
	pollEvery    = 10 * time.Millisecond // where the log cannot be watched
)

// Feed gathers the changes to a range. It holds up no writer. One goroutine reads it.
type Feed struct {
	c         *Catalog
	keys      Range
	woken     chan struct{}
	hearsLog  bool
	inFlight  bool // a write was under way at the last look
	refreshed time.Time

	// These are under the catalog's lock.
	started bool
	backlog backlog
	touched map[disk.Key][]disk.Version // takes the place of the backlog during a snapshot
	lost    bool                        // the catalog has missed changes, and must find them by listing
}

// Subscribe starts a feed of a range's class and prefix. It must be closed. Call
// [Feed.Snapshot] first, which settles what counts as a change.
func (c *Catalog) Subscribe(r Range) *Feed {
	feed := &Feed{c: c, keys: r, woken: make(chan struct{}, 1)}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.feeds = append(c.feeds, feed)
	return feed
}

// Close ends the feed. It does no I/O that could outlast the catalog.
func (feed *Feed) Close() {
	c := feed.c
	c.mu.Lock()
	defer c.mu.Unlock()
	others := func(feeds []*Feed) []*Feed {
		return slices.DeleteFunc(feeds, func(f *Feed) bool { return f == feed })
	}
	c.feeds = others(c.feeds)
	if feed.hearsLog && c.watcher != nil {
		c.hints.mu.Lock()
		c.hints.feeds = others(c.hints.feeds)
		last := len(c.hints.feeds) == 0
		c.hints.mu.Unlock()
		if last {
			_ = c.watcher.Remove(c.dir.MetaPath()) // stray events do no harm
		}
	}
}

// hearLog has any process's write to the log wake the feed.
func (feed *Feed) hearLog() {
	c := feed.c
	c.mu.Lock()
	defer c.mu.Unlock()
	if !feed.hearsLog && slices.Contains(c.feeds, feed) && c.haveWatcher() && c.watcher.Add(c.dir.MetaPath()) == nil {
		feed.hearsLog = true
		c.hints.mu.Lock()
		defer c.hints.mu.Unlock()
		c.hints.feeds = append(c.hints.feeds, feed)
	}
}

func (feed *Feed) wake() { signal(feed.woken) }

func (c *Catalog) publish(change Change) {
	for _, feed := range c.feeds {
		switch {
		case !feed.started || !feed.keys.holds(change.Key):
		case feed.touched != nil:
			feed.touched[change.Key] = nil
		default:
			feed.backlog.add(change)
			feed.wake()
		}
	}
}

// inFeed reports whether a feed's range reaches into a folder. It counts every feed,
// or only those that have started.
func (c *Catalog) inFeed(id disk.Folder, started bool) bool {
	return slices.ContainsFunc(c.feeds, func(feed *Feed) bool { return (feed.started || !started) && feed.keys.reaches(id) })
}

// Take returns the changes since the last call, in commit order, without waiting.
// A change without a key comes first if keys that came and went have been left out.
func (feed *Feed) Take(ctx context.Context) ([]Change, error) {
	c := feed.c
	feed.hearLog()
	// The log is written, and wakes us, a flush before the write can be seen.
	for pause := 50 * time.Microsecond; ; pause *= 2 {
		feed.inFlight = c.log.InFlight()
		if err := c.Follow(); err != nil {
			return nil, err
		}
		if waiting, _ := feed.state(); waiting || !feed.inFlight || pause > time.Millisecond {
			break
		}
		vfs.Pause(pause)
	}
	_, lost := feed.state()
	if lost || time.Since(feed.refreshed) > refreshEvery {
		var err error
		if lost, err = feed.refresh(ctx); err != nil {
			return nil, err
		}
	}
	c.mu.Lock()
	changes, dropped := feed.backlog.changes, feed.backlog.dropped
	feed.backlog = backlog{}
	c.mu.Unlock()
	if lost {
		changes = latestOnly(changes)
		SortChanges(changes)
		for i := range changes {
			changes[i].Skipped = true
		}
	}
	if dropped {
		changes = slices.Insert(changes, 0, Gap(feed.keys.Class))
	}
	return changes, nil
}

func (feed *Feed) state() (waiting, lost bool) {
	feed.c.mu.RLock()
	defer feed.c.mu.RUnlock()
	return !feed.backlog.empty(), feed.lost
}

// Wait returns when [Feed.Take] may have something new, or ctx ends.
func (feed *Feed) Wait(ctx context.Context) {
	pause := pollEvery
	if feed.inFlight {
		pause = 2 * time.Millisecond
	} else if feed.hearsLog {
		pause = refreshEvery / 2
	}
	select {
	case <-feed.woken:
	case <-time.After(pause):
	case <-ctx.Done():
	}
}

// SortChanges puts changes in commit order.
func SortChanges(changes []Change) {
	slices.SortStableFunc(changes, func(a, b Change) int { return cmp.Compare(a.Time, b.Time) })
}

// Changed reports whether the range may have changed since the feed's snapshot,
// counting what [Catalog.Logged] has last seen of the log.
func (feed *Feed) Changed() bool {
	c := feed.c
	c.mu.RLock()
	defer c.mu.RUnlock()
	for k := range c.ahead.byKey {
		if feed.keys.holds(k) {
			return true
		}
	}
	return !feed.backlog.empty() || feed.lost
}
