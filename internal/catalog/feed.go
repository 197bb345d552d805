package catalog

import (
	"context"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/internal/wal"
	"github.com/fsjournal/fsjournal/keys"
)

const (
	refreshEvery = 500 * time.Millisecond
	pollEvery    = 10 * time.Millisecond // where the log cannot be watched
	// Each unwatched folder beyond promptFolders lengthens the pause between a waiting reader's refreshes,
	// which keeps those to under a hundredth of the time.
	promptFolders  = 2000
	pausePerFolder = time.Millisecond
)

// Feed collects the changes to a range, and never blocks a writer. Only one goroutine may read it.
type Feed struct {
	subscription
	c          *Catalog
	watchesLog bool
	inFlight   bool // a write was under way at the last look
	refreshed  time.Time
	unwatched  int // the folders that the last refresh has found without a watch
	edits      editSearch

	// Pos is the position in the log that the last snapshot or [Feed.Take] reached.
	Pos wal.Pos
	// Unordered says that the last Take found its changes by listing, as the catalog had missed records.
	Unordered bool
}

// Subscribe returns a feed of a range's class and prefix, which the caller must close. The feed
// delivers the changes that follow a call of [Feed.Snapshot].
func (c *Catalog) Subscribe(r Range) *Feed {
	feed := &Feed{c: c, subscription: subscription{keys: r, woken: make(chan struct{}, 1)}}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.feeds = append(c.feeds, &feed.subscription)
	return feed
}

// Close ends the feed. It does no I/O that could outlast the catalog.
func (feed *Feed) Close() {
	c := feed.c
	c.mu.Lock()
	defer c.mu.Unlock()
	others := func(feeds []*subscription) []*subscription {
		return slices.DeleteFunc(feeds, func(s *subscription) bool { return s == &feed.subscription })
	}
	c.feeds = others(c.feeds)
	if feed.watchesLog && c.watcher != nil {
		c.fsEvents.mu.Lock()
		c.fsEvents.feeds = others(c.fsEvents.feeds)
		last := len(c.fsEvents.feeds) == 0
		c.fsEvents.mu.Unlock()
		if last {
			_ = c.watcher.Remove(c.dir.MetaPath()) // stray events do no harm
		}
	}
}

// watchLog makes any process's write to the log wake the feed.
func (feed *Feed) watchLog() {
	c := feed.c
	c.mu.Lock()
	defer c.mu.Unlock()
	if !feed.watchesLog && slices.Contains(c.feeds, &feed.subscription) && c.ensureWatcher() && c.watcher.Add(c.dir.MetaPath()) == nil {
		feed.watchesLog = true
		c.fsEvents.mu.Lock()
		defer c.fsEvents.mu.Unlock()
		c.fsEvents.feeds = append(c.fsEvents.feeds, &feed.subscription)
	}
}

// Take returns the changes since the last call, without waiting. They are in commit order
// unless the feed says that they are Unordered.
// A change without a key comes first if keys that came and went have been left out.
func (feed *Feed) Take(ctx context.Context) ([]Change, error) {
	c := feed.c
	feed.watchLog()
	// The write to the log wakes the feed, but the change is only visible after the fsync. Poll
	// briefly for it.
	for pause := 50 * time.Microsecond; ; pause *= 2 {
		feed.inFlight = c.log.InFlight()
		if err := c.Follow(); err != nil {
			return nil, err
		}
		if feed.hasBacklog() || !feed.inFlight || pause > time.Millisecond {
			break
		}
		vfs.Pause(pause)
	}
	return feed.poll(ctx, max(refreshEvery, time.Duration(feed.unwatched-promptFolders)*pausePerFolder))
}

// Poll is [Feed.Take] for a reader that never calls [Feed.Wait].
func (feed *Feed) Poll(ctx context.Context) ([]Change, error) { return feed.poll(ctx, refreshEvery) }

// poll refreshes the folders if that was last done over a pause ago.
func (feed *Feed) poll(ctx context.Context, pause time.Duration) ([]Change, error) {
	c := feed.c
	if err := c.Follow(); err != nil {
		return nil, err
	}
	feed.Unordered = false
	c.mu.Lock()
	for due := time.Since(feed.refreshed) > pause; due || feed.lost; due = false {
		c.mu.Unlock()
		lost, err := feed.refresh(ctx)
		if err != nil {
			return nil, err
		}
		feed.findUnwatchedEdits()
		feed.Unordered = feed.Unordered || lost
		c.mu.Lock()
	}
	changes, dropped := feed.backlog.changes, feed.backlog.dropped
	feed.backlog, feed.Pos = backlog{}, wal.Pos(c.pos.Load())
	c.mu.Unlock()
	if feed.Unordered {
		changes = latestOnly(changes)
		for i := range changes {
			changes[i].Skipped = true
		}
	}
	if dropped {
		changes = slices.Insert(changes, 0, Gap(feed.keys.Class))
	}
	return changes, nil
}

func (feed *Feed) hasBacklog() bool {
	feed.c.mu.RLock()
	defer feed.c.mu.RUnlock()
	return !feed.backlog.empty()
}

// Covers reports whether a key is in the feed's range.
func (feed *Feed) Covers(k disk.Key) bool { return feed.keys.contains(k) }

// Report adds a change that the clock has made to its version Before, if that is still its key's newest.
func (feed *Feed) Report(change Change) {
	feed.c.mu.Lock()
	defer feed.c.mu.Unlock()
	if f := feed.c.find(change.Folder()); f != nil && f.newest(change.Leaf()) == change.Before {
		feed.deliver(change)
	}
}

// Wait returns when [Feed.Take] may have something new, or ctx ends.
func (feed *Feed) Wait(ctx context.Context) {
	pause := pollEvery
	if feed.inFlight {
		pause = 2 * time.Millisecond
	} else if feed.watchesLog {
		pause = refreshEvery / 2
	}
	select {
	case <-feed.woken:
	case <-time.After(pause):
	case <-ctx.Done():
	}
}

// eachFolder visits the nodes that cover the feed's range, including those removed from disk, each
// with the prefix that its names must have. It returns the folders that have no node yet.
func (feed *Feed) eachFolder(p *pacer, visit func(f *folder, prefix string)) (unknown []disk.Folder) {
	var walk func(f *folder, prefix string)
	walk = func(f *folder, prefix string) {
		visit(f, prefix)
		for segment := range p.subfolders(f, prefix) {
			if child := f.children[segment]; child != nil {
				walk(child, "")
			} else {
				unknown = append(unknown, f.id.Child(segment))
			}
			p.step()
		}
	}
	top, leafPrefix, ok := feed.keys.top()
	if !ok {
		return nil
	}
	if f := feed.c.find(top); f != nil {
		walk(f, leafPrefix)
		return unknown
	}
	return []disk.Folder{top}
}

// refresh loads every folder of the range, which publishes the changes made by hand and any that the
// catalog missed. It reports whether it had missed some.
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
		p := c.lockPaced(c.mu.RLocker())
		feed.unwatched = 0
		unknown := feed.eachFolder(p, func(f *folder, _ string) {
			if !f.watched {
				feed.unwatched++
			}
			if !c.isFresh(f, view) && !visited[f.id] {
				missing = append(missing, f.id)
			}
		})
		p.Unlock()
		missing = append(missing, unknown...)
		if len(missing) == 0 {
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
