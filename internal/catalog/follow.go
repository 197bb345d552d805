package catalog

import (
	"errors"
	"maps"
	"slices"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/wal"
)

// Follow brings the catalog up to date with the log. When it already is, that
// takes no lock and no system call.
func (c *Catalog) Follow() error {
	applied, err := c.log.Applied()
	if err != nil || uint64(applied) == c.pos.Load() {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.advance()
}

func (c *Catalog) advance() error {
	applied, err := c.log.Applied()
	if err == nil && uint64(applied) < c.pos.Load() {
		err = wal.ErrUnreadable // an older copy of the store has been put over this one
	} else if err == nil {
		err = c.readAhead(applied)
	}
	if errors.Is(err, wal.ErrUnreadable) {
		c.invalidateAll()
		c.restartAt(applied)
		return nil
	}
	if err != nil {
		return err
	}
	done := 0
	for ; done < len(c.ahead.records) && c.ahead.records[done].end <= applied; done++ {
		for _, v := range c.ahead.records[done].versions {
			if rest := c.ahead.byKey[v.Key][1:]; len(rest) > 0 {
				c.ahead.byKey[v.Key] = rest
			} else {
				delete(c.ahead.byKey, v.Key)
				c.ahead.removed++
			}
			c.applyVersion(v)
		}
	}
	c.ahead.records = slices.Delete(c.ahead.records, 0, done)
	if c.ahead.removed > stepsPerHold && mostlyFree(c.ahead.removed, len(c.ahead.byKey)) {
		c.ahead.byKey, c.ahead.removed = maps.Collect(maps.All(c.ahead.byKey)), 0
		c.ahead.records = append([]aheadRecord(nil), c.ahead.records...)
	}
	c.pos.Store(uint64(applied))
	return nil
}

func (c *Catalog) readAhead(to wal.Pos) error {
	if c.ahead.lostRecords != c.log.LostRecords() {
		c.restartAt(wal.Pos(c.pos.Load()))
	}
	err := c.log.Read(c.ahead.to, to, func(r wal.Record) error {
		versions := make([]disk.Version, len(r.Ops))
		for i, op := range r.Ops {
			versions[i] = op.Version
			if earlier := c.ahead.byKey[op.Key]; earlier != nil {
				c.ahead.byKey[op.Key] = append(earlier, op.Version)
			} else {
				c.ahead.byKey[op.Key] = versions[i : i+1 : i+1]
			}
		}
		c.ahead.records, c.ahead.to = append(c.ahead.records, aheadRecord{r.End, versions}), r.End
		return nil
	})
	if err == nil {
		c.ahead.to = max(c.ahead.to, to)
	}
	return err
}

// advanceAndLookAhead also reads the records that are fsynced but not yet visible, since their files
// may exist.
func (c *Catalog) advanceAndLookAhead() error {
	if err := c.advance(); err != nil {
		return err
	}
	flushed, err := c.log.Flushed()
	if err != nil {
		return err
	}
	err = c.readAhead(flushed)
	if errors.Is(err, wal.ErrUnreadable) {
		if applied, _ := c.log.Applied(); uint64(applied) != c.pos.Load() {
			return c.advanceAndLookAhead() // the log moved on between the two reads
		}
	}
	return err
}

// applyVersion adds a version that the log has made visible.
func (c *Catalog) applyVersion(v disk.Version) {
	// A feed needs a node for each folder in its range, to compare later listings with.
	covered := slices.ContainsFunc(c.feeds, func(feed *subscription) bool { return feed.keys.contains(v.Key) })
	sole := false
	if f := c.registerFolder(v.Folder(), covered); f != nil {
		if f.listing != nil {
			f.listing.logged = append(f.listing.logged, v)
		}
		if f.entries != nil {
			sole = !f.add(v.Leaf(), idOf(v)).hasGarbage()
			f.added++
		}
	}
	c.publish(Change{Version: v, created: sole})
	if c.garbage != nil {
		c.garbage.Note(v.Key, sole)
	}
}

// registerFolder records a folder in each of its ancestors, and returns its node. If it has no node
// and create is false, the result is nil.
func (c *Catalog) registerFolder(id disk.Folder, create bool) *folder {
	if id.Class == "" {
		return c.root
	}
	parentID, segment := id.Parent()
	parent := c.registerFolder(parentID, create)
	if parent == nil {
		return nil
	}
	parent.addSubfolder(segment)
	f := parent.children[segment]
	if create {
		f = c.node(id)
		if f.entries == nil {
			f.entries = map[string]*entry{}
		}
	}
	return f
}

func (c *Catalog) publish(change Change) {
	for _, feed := range c.feeds {
		switch {
		case !feed.started || !feed.keys.contains(change.Key):
		case feed.dirty != nil:
			feed.dirty[change.Key] = nil
		default:
			feed.backlog.add(change)
			feed.wake()
		}
	}
}
