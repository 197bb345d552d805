package catalog

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
)

// Change is a key's new newest version.
type Change struct {
	disk.Version
	Skipped bool // earlier changes to the key may not have been given
}

const (
	feedBacklog  = 4096 // changes that a feed keeps before it drops superseded ones
	refreshEvery = 500 * time.Millisecond
	pollEvery    = 10 * time.Millisecond // where the log cannot be watched
)

// Feed gathers the changes to a range. It holds up no writer, and its memory is
// bounded by the number of keys. One goroutine reads it.
type Feed struct {
	c         *Catalog
	keys      Range
	woken     chan struct{}
	hearsLog  bool
	inFlight  bool // a write was under way at the last look
	refreshed time.Time

	// These are under the catalog's lock.
	changes []Change
	limit   int
	lost    bool // the catalog has missed changes, and must find them by listing
}

// Subscribe starts a feed of a range's class and prefix. It must be closed. Call
// [Feed.Snapshot] first, which settles what counts as a change.
func (c *Catalog) Subscribe(r Range) *Feed {
	feed := &Feed{c: c, keys: r, woken: make(chan struct{}, 1), limit: feedBacklog}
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
	if c.feeds = others(c.feeds); feed.hearsLog && c.watcher != nil {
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

// publish reports whether any feed covers the change.
func (c *Catalog) publish(change Change) (covered bool) {
	for _, feed := range c.feeds {
		if !feed.keys.holds(change.Key) {
			continue
		}
		covered = true
		if feed.changes = append(feed.changes, change); len(feed.changes) > feed.limit {
			feed.changes = latestOnly(feed.changes)
			feed.limit = max(feedBacklog, 2*len(feed.changes))
		}
		feed.wake()
	}
	return covered
}

func latestOnly(changes []Change) []Change {
	last := make(map[disk.Key]int, len(changes))
	for i, change := range changes {
		_, again := last[change.Key]
		changes[i].Skipped = change.Skipped || again
		last[change.Key] = i
	}
	kept := changes[:0]
	for i, change := range changes {
		if last[change.Key] == i {
			kept = append(kept, change)
		}
	}
	return kept
}

// eachFolder visits the nodes that cover the feed's range, including those that
// have gone from the disk, and returns the folders that have no node yet.
func (feed *Feed) eachFolder(visit func(*folder)) (unknown []disk.Folder) {
	top, leafPrefix, ok := feed.keys.start()
	if !ok {
		return nil
	}
	if top.Class == "" {
		top, leafPrefix = disk.Folder{}, ""
	}
	var walk func(f *folder, prefix string)
	walk = func(f *folder, prefix string) {
		visit(f)
		for segment := range f.subfolders {
			if f.children[segment] == nil && strings.HasPrefix(segment, prefix) {
				unknown = append(unknown, f.id.Child(segment))
			}
		}
		for segment, child := range f.children {
			if strings.HasPrefix(segment, prefix) && (f.subfolders[segment] || len(child.entries) > 0) {
				walk(child, "")
			}
		}
	}
	if f := feed.c.find(top); f != nil {
		walk(f, leafPrefix)
		return unknown
	}
	return []disk.Folder{top}
}

// refresh loads every folder of the range, which brings out changes by hand and
// any that the catalog missed. It reports whether it had missed some.
func (feed *Feed) refresh(ctx context.Context) (lost bool, err error) {
	c, view := feed.c, new(View)
	c.mu.Lock()
	lost, feed.lost = feed.lost, false
	c.mu.Unlock()
	// A pass reaches one level further down. Their number is bounded, or a steady
	// flow of new folders would never let this end.
	visited := map[disk.Folder]bool{}
	for pass := 0; pass < keys.MaxSegments+2; pass++ {
		var missing []disk.Folder
		c.mu.RLock()
		unknown := feed.eachFolder(func(f *folder) {
			if !c.usable(f, view) && !visited[f.id] {
				missing = append(missing, f.id)
			}
		})
		c.mu.RUnlock()
		if missing = append(missing, unknown...); len(missing) == 0 {
			break
		}
		for _, id := range missing {
			if err := c.inFolder(ctx, view, id, func(*folder) {}); err != nil {
				c.mu.Lock()
				feed.lost = feed.lost || lost
				c.mu.Unlock()
				return lost, err
			}
			visited[id] = true
		}
	}
	feed.refreshed = time.Now()
	return lost, nil
}

// Snapshot calls each with the versions of every key in the range, oldest first,
// as they were at one moment. The feed goes on from that moment. With a nil
// each it only starts the feed.
func (feed *Feed) Snapshot(ctx context.Context, each func([]disk.Version)) error {
	c := feed.c
	for {
		// Folders made after this are known whole from the log, unless that is lost.
		if _, err := feed.refresh(ctx); err != nil {
			return err
		}
		c.mu.Lock()
		err := c.advance()
		whole := err == nil && !feed.lost
		if whole && each != nil {
			feed.eachFolder(func(f *folder) {
				for leaf, e := range f.entries {
					if k := f.id.Key(leaf); !e.subfolder() && feed.keys.holds(k) {
						each(e.versions(k))
					}
				}
			})
		}
		feed.changes = nil
		c.mu.Unlock()
		if whole || err != nil {
			return err
		}
	}
}

// Take returns the changes since the last call, in commit order, without waiting.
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
	changes := feed.changes
	feed.changes, feed.limit = nil, feedBacklog
	c.mu.Unlock()
	if lost {
		changes = latestOnly(changes)
		SortChanges(changes)
		for i := range changes {
			changes[i].Skipped = true
		}
	}
	return changes, nil
}

func (feed *Feed) state() (waiting, lost bool) {
	feed.c.mu.RLock()
	defer feed.c.mu.RUnlock()
	return len(feed.changes) > 0, feed.lost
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
	return len(feed.changes) > 0 || feed.lost
}
