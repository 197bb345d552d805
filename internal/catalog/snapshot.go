package catalog

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/btree"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/keys"
)

// top is [Range.start] for a range that may span the classes.
func (r Range) top() (id disk.Folder, leafPrefix string, ok bool) {
	id, leafPrefix, ok = r.start()
	if id.Class == "" {
		return disk.Folder{}, "", ok
	}
	return id, leafPrefix, ok
}

// eachFolder visits the nodes that cover the feed's range, each with what its names
// must begin with. That includes those that have gone from the disk. It returns
// the folders that have no node yet.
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

// subfolders returns the segments that have a prefix, of the subfolders of f and
// of those that have vanished with keys that are still known.
func (p *pacer) subfolders(f *folder, prefix string) map[string]bool {
	segments := map[string]bool{} // one may vanish, or come back, meanwhile
	if prefix != "" && f.sorted[everyName] != nil && len(f.subfolders) > stepsPerHold {
		p.eachEntry(f, prefix, func(e *entry) {
			if e.subfolder() {
				segments[e.segment()] = true
			}
		})
	} else {
		for segment := range f.subfolders {
			if strings.HasPrefix(segment, prefix) {
				segments[segment] = true
			}
			p.step()
		}
	}
	for segment := range f.vanished {
		if child := f.children[segment]; child != nil && len(child.entries) > 0 && strings.HasPrefix(segment, prefix) {
			segments[segment] = true
		}
		p.step()
	}
	return segments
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
		p := c.lockPaced(c.mu.RLocker())
		unknown := feed.eachFolder(p, func(f *folder, _ string) {
			if !c.usable(f, view) && !visited[f.id] {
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

// Snapshot calls each with the versions of every key in the range, oldest first,
// as they were at one moment. The feed goes on from that moment. With a nil
// each it only starts the feed.
func (feed *Feed) Snapshot(ctx context.Context, each func([]disk.Version)) error {
	c := feed.c
	if top, leafPrefix, ok := feed.keys.top(); ok && leafPrefix != "" && each != nil {
		// In order, the names that have the prefix can be found without the rest.
		if err := c.inOrder(ctx, new(View), top, everyName, func(*btree.BTreeG[*entry]) {}); err != nil {
			return err
		}
	}
	for {
		// Folders made after this are known whole from the log, unless that is lost.
		if _, err := feed.refresh(ctx); err != nil {
			return err
		}
		c.mu.Lock()
		feed.started, feed.touched = true, map[disk.Key][]disk.Version{}
		c.mu.Unlock()
		var all [][]disk.Version
		if each != nil {
			all = feed.readAll()
		}
		touched, whole, err := feed.restart()
		if err != nil || whole && each == nil {
			return err
		}
		if !whole {
			continue
		}
		all = slices.DeleteFunc(all, func(versions []disk.Version) bool {
			_, outdated := touched[versions[0].Key]
			return outdated
		})
		for _, versions := range slices.AppendSeq(all, maps.Values(touched)) {
			if versions != nil {
				each(versions)
			}
		}
		return nil
	}
}

// readAll returns the versions of the range's keys. It is right about those that
// do not change meanwhile.
func (feed *Feed) readAll() (all [][]disk.Version) {
	p := feed.c.lockPaced(feed.c.mu.RLocker())
	defer p.Unlock()
	feed.eachFolder(p, func(f *folder, prefix string) {
		p.eachEntry(f, prefix, func(e *entry) {
			if k := f.id.Key(e.name); !e.subfolder() && feed.keys.holds(k) {
				all = append(all, e.versions(k))
			}
		})
	})
	return all
}

// restart has the feed go on from the present. It returns the versions of the keys
// that have changed during the snapshot, and whether those are all that have.
func (feed *Feed) restart() (touched map[disk.Key][]disk.Version, whole bool, err error) {
	c := feed.c
	c.mu.Lock()
	defer c.mu.Unlock()
	err = c.advance()
	touched = feed.touched
	for k := range touched {
		if f := c.find(k.Folder()); f != nil {
			touched[k] = f.entries[k.Leaf()].versions(k)
		}
	}
	feed.touched, feed.backlog = nil, backlog{}
	return touched, !feed.lost, err
}
