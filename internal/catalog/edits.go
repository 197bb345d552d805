package catalog

import (
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// editSearch is how a feed finds the edits in place that no event has reported. No listing shows those.
type editSearch struct {
	since   int64  // when the feed started, by the clock of files; 0 if it wants no edits
	watches uint64 // the catalog's count when it last searched
}

// timestampLag is how far the kernel's coarse clock may date a file back.
const timestampLag = 20 * time.Millisecond

// WatchFolders has the next snapshot watch the range's folders, and the feed report edits in place.
func (feed *Feed) WatchFolders() {
	c := feed.c
	feed.edits.since = time.Now().Add(-timestampLag).UnixNano()
	p := c.lockPaced(&c.mu)
	defer p.Unlock()
	var expire func(*folder)
	expire = func(f *folder) {
		if !f.watched && feed.keys.visits(f.id) {
			f.expires = 0 // so that the snapshot watches it
		}
		for _, child := range f.children {
			expire(child)
		}
		p.step()
	}
	if top, _, ok := feed.keys.top(); c.ensureWatcher() && len(c.watched) < maxWatched && ok && c.find(top) != nil {
		expire(c.find(top))
	}
}

// findUnwatchedEdits looks at the files of the folders that have begun to be watched since
// the last call, because they are new or events were lost.
func (feed *Feed) findUnwatchedEdits() {
	c := feed.c
	var versions []disk.Version
	p := c.lockPaced(c.mu.RLocker())
	searched := feed.edits.watches
	feed.edits.watches = c.watches
	if feed.edits.since != 0 && searched != c.watches {
		feed.eachFolder(p, func(f *folder, prefix string) {
			if f.watchNumber <= searched {
				return
			}
			p.eachEntry(f, prefix, func(e *entry) {
				if !e.subfolder() && !e.deleted() {
					versions = append(versions, e.of(f.id.Key(e.name)))
				}
			})
		})
	}
	p.Unlock()

	var edits []vfs.Event
	for _, v := range versions {
		// A file that cannot be described is reported by its removal, or fails its reads.
		if info, err := c.dir.FS.Lstat(c.dir.Path(v)); err == nil && !v.Untouched(info) && info.ChangeTime >= feed.edits.since {
			edits = append(edits, vfs.Event{Path: c.dir.Path(v), Op: vfs.Changed})
		}
	}
	if len(edits) > 0 {
		c.applyEvents(edits)
	}
}
