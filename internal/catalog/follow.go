package catalog

import (
	"errors"
	"io/fs"
	"maps"
	"slices"

	"github.com/fsjournal/fsjournal/internal/changelog"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/wal"
)

// Follow brings the catalog up to date with the log. When it already is, that
// takes no lock and no system call.
func (c *Catalog) Follow() error {
	applied, err := c.log.Applied()
	if n := c.dir.LongerExpiries(); n != c.longerExpiries.Load() {
		c.MarkAllStale() // or a key that has expired, and that another process has collected, would be back
		c.longerExpiries.Store(n)
	}
	if err != nil || uint64(applied) == c.pos.Load() {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.advance()
}

func (c *Catalog) advance() error {
	applied, err := c.log.Applied()
	if err == nil {
		err = c.readAhead(applied)
	}
	if errors.Is(err, wal.ErrUnreadable) {
		c.skips++
		c.appendLink(changelog.Change{}, wal.Pos(c.pos.Load()), applied)
		c.invalidateAll()
		c.restartAt(applied)
		return nil
	}
	if err != nil {
		return err
	}
	done := 0
	for ; done < len(c.ahead.records) && c.ahead.records[done].end <= applied; done++ {
		record := c.ahead.records[done]
		for i, v := range record.versions {
			deferred := record.deferred != nil && record.deferred[i]
			if deferred {
				c.deferred = append(c.deferred, wal.PendingVersion{Version: v, End: record.end})
			}
			if rest := c.ahead.byKey[v.Key][1:]; len(rest) > 0 {
				c.ahead.byKey[v.Key] = rest
			} else {
				delete(c.ahead.byKey, v.Key)
				c.ahead.removed++
			}
			if len(record.notes) == 0 {
				c.applyVersion(v, deferred)
			}
		}
		if len(record.notes) > 0 {
			c.applyNotes(record)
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
	err := c.log.Follow(c.ahead.to, to, func(r wal.Record) error {
		versions := make([]disk.Version, len(r.Ops))
		var deferred []bool
		for i, op := range r.Ops {
			versions[i] = op.Version
			if op.Deferred {
				if deferred == nil {
					deferred = make([]bool, len(r.Ops))
				}
				deferred[i] = true
			}
			if earlier := c.ahead.byKey[op.Key]; earlier != nil {
				c.ahead.byKey[op.Key] = append(earlier, op.Version)
			} else {
				c.ahead.byKey[op.Key] = versions[i : i+1 : i+1]
			}
		}
		c.ahead.records, c.ahead.to = append(c.ahead.records, aheadRecord{r.End, versions, deferred, r.Notes}), r.End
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

// applyVersion adds a version that the log has made visible, and tells the feeds.
func (c *Catalog) applyVersion(v disk.Version, deferred bool) {
	c.publish(Change{Change: changelog.Change{Version: v}, created: c.addVersion(v, deferred)})
}

// addVersion reports whether the version is its key's only one. GC hears of a deferred one after its round.
func (c *Catalog) addVersion(v disk.Version, deferred bool) (sole bool) {
	if f := c.folderOf(v.Key); f != nil {
		if f.listing != nil {
			f.listing.logged = append(f.listing.logged, v)
		}
		if f.entries != nil {
			e := f.add(v.Leaf(), idOf(v))
			if e.versionID != idOf(v) { // its writer saw no newer one, so that may have been purged
				c.dropMissingVersions(f, v.Leaf())
			}
			sole = !e.hasGarbage()
			f.added++
			c.reloadIfGrown(f)
		}
	}
	if c.garbage != nil && !deferred {
		c.garbage.Note(v.Key, sole)
	}
	return sole
}

// applyNotes applies a record that has notes, and tells the feeds.
func (c *Catalog) applyNotes(r aheadRecord) {
	for _, note := range r.notes {
		f := c.find(note.Folder())
		if note.Kind == wal.NoteByHand {
			f = c.folderOf(note.Key)
		}
		if f == nil {
			continue
		}
		if note.Kind == wal.NoteExpired {
			if e := f.entries[note.Leaf()]; e != nil {
				e.value.Store(nil) // GC is removing the file, which must show even if the clock goes back
			}
			continue
		}
		if f.listing != nil {
			f.markStale() // the listing may be older than the change
		}
		if f.entries != nil {
			c.recheck(f, note.Version)
		}
	}
	record := wal.Record{Notes: r.notes}
	for _, v := range r.versions {
		c.addVersion(v, false)
		record.Ops = append(record.Ops, wal.Op{Version: v})
	}
	last := map[disk.Key]changelog.Change{}
	for _, change := range record.Changes() {
		c.publish(Change{Change: change})
		last[change.Key] = change
	}
	for _, change := range last {
		c.correctNote(change)
	}
}

// correctNote reports a key's state if a person has changed it again since a note was made. Otherwise
// the note would be the last that the feeds and the log hear of the key.
func (c *Catalog) correctNote(noted changelog.Change) {
	f := c.find(noted.Folder())
	if noted.Kind != changelog.Noted || noted.Expired || f == nil || f.entries == nil || len(c.ahead.byKey[noted.Key]) > 0 {
		return
	}
	if now := f.newest(noted.Leaf()); now != noted.Version && (now.Live() || noted.Live()) {
		c.reportChange(noted.Version, f, noted.Leaf())
	}
}

// recheck makes f agree with the disk on a version, and on any newer ones that hide it.
func (c *Catalog) recheck(f *folder, v disk.Version) {
	leaf := v.Leaf()
	if e := f.entry(leaf); e != nil {
		f.markDirty(e.name)
		e.value.Store(nil)
	}
	if _, err := c.lstat(v); err == nil {
		f.add(leaf, idOf(v))
	}
	c.dropMissingVersions(f, leaf)
	if e := f.peek(leaf); e != nil && c.garbage != nil {
		c.garbage.Note(v.Key, !e.hasGarbage())
	}
}

// dropMissingVersions removes a key's newest versions until it finds one whose file exists. GC deletes
// the older versions first, and the catalog may not know of that yet.
func (c *Catalog) dropMissingVersions(f *folder, leaf string) {
	for v := f.newest(leaf); v.Ext != ""; v = f.newest(leaf) {
		if _, logged := c.log.Unretired()[v]; logged {
			return
		}
		if _, err := c.lstat(v); !errors.Is(err, fs.ErrNotExist) {
			if err != nil {
				f.markStale()
			}
			return
		}
		f.remove(leaf, idOf(v))
	}
}

// folderOf registers a key's folder, and returns its node or nil. A feed needs a node for each folder
// in its range, to compare later listings with.
func (c *Catalog) folderOf(k disk.Key) *folder {
	return c.registerFolder(k.Folder(), slices.ContainsFunc(c.feeds, func(feed *subscription) bool { return feed.keys.contains(k) }))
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
	c.appendLink(change.Change, 0, 0)
	for _, feed := range c.feeds {
		feed.deliver(change)
	}
}
