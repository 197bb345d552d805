package catalog

import (
	"context"
	"maps"
	"slices"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/wal"
)

// Snapshot calls each with the versions of every key in the range, oldest first, as they were at one
// point in time. The feed continues from that point. If each is nil, it only starts the feed.
func (feed *Feed) Snapshot(ctx context.Context, each func([]disk.Version)) error {
	c := feed.c
	feed.loadWhole()
	if top, leafPrefix, ok := feed.keys.top(); ok && leafPrefix != "" && each != nil {
		// With a sorted index, the names that have the prefix can be found without a full scan.
		if err := c.inOrder(ctx, new(View), top, everyName, func(*folder) {}); err != nil {
			return err
		}
	}
	for {
		// The log tells all about folders that are created after this, unless records are missed.
		if _, err := feed.refresh(ctx); err != nil {
			return err
		}
		c.mu.Lock()
		if !feed.started {
			feed.edits.watches = c.watches
		}
		feed.started, feed.dirty = true, map[disk.Key][]disk.Version{}
		c.mu.Unlock()
		var all [][]disk.Version
		if each != nil {
			all = feed.readAll()
		}
		dirty, complete, err := feed.restart()
		if err != nil || complete && each == nil {
			return err
		}
		if !complete {
			continue
		}
		all = slices.DeleteFunc(all, func(versions []disk.Version) bool {
			_, outdated := dirty[versions[0].Key]
			return outdated
		})
		for _, versions := range slices.AppendSeq(all, maps.Values(dirty)) {
			if versions != nil {
				each(versions)
			}
		}
		return nil
	}
}

// loadWhole brings the range's stored names into memory. No others are added while the feed is open.
func (feed *Feed) loadWhole() {
	c := feed.c
	var large []*folder
	c.mu.RLock()
	for f := range c.large {
		if f.stored != nil && feed.keys.visits(f.id) {
			large = append(large, f)
		}
	}
	c.mu.RUnlock()
	for _, f := range large {
		c.loadWhole(f)
	}
}

// readAll returns the versions of the range's keys. Keys that change meanwhile may be missing or
// outdated.
func (feed *Feed) readAll() (all [][]disk.Version) {
	p := feed.c.lockPaced(feed.c.mu.RLocker())
	defer p.Unlock()
	feed.eachFolder(p, func(f *folder, prefix string) {
		p.eachEntry(f, prefix, func(e *entry) {
			if k := f.id.Key(e.name); !e.subfolder() && feed.keys.contains(k) {
				all = append(all, e.versions(k))
			}
		})
	})
	return all
}

// Newest returns the newest version of each key that the catalog knows in the range, at no one
// point in time.
func (feed *Feed) Newest() (newest []disk.Version) {
	for _, versions := range feed.readAll() {
		newest = append(newest, versions[len(versions)-1])
	}
	return newest
}

// restart makes the feed continue from the present. It returns the versions of the keys that changed
// during the snapshot. If complete is false, the catalog has missed other changes.
func (feed *Feed) restart() (dirty map[disk.Key][]disk.Version, complete bool, err error) {
	c := feed.c
	c.mu.Lock()
	defer c.mu.Unlock()
	err = c.advance()
	dirty = feed.dirty
	for k := range dirty {
		if f := c.find(k.Folder()); f != nil {
			dirty[k] = f.peek(k.Leaf()).versions(k)
		}
	}
	feed.dirty, feed.backlog, feed.repeats, feed.Pos = nil, backlog{}, nil, wal.Pos(c.pos.Load())
	return dirty, !feed.lost, err
}
