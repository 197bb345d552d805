package catalog

import (
	"slices"
	"strings"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// list reads a folder with a stat into a new node.
func (c *Catalog) list(id disk.Folder, info vfs.Info, inMemory bool) (*folder, error) {
	if info.Kind != vfs.Dir {
		return &folder{entries: map[string]*entry{}}, nil
	}
	if !inMemory {
		if l := c.listings.Open(id, info); l != nil {
			return &folder{entries: map[string]*entry{}, stored: &stored{Listing: l}}, nil
		}
	}
	removals := c.log.TombstoneRemovals()
	first, err := c.listOnce(id)
	if err != nil || c.log.TombstoneRemovals() == removals {
		return first, err
	}
	// If GC deletes a tombstone during the listing, we may have seen the old value but not its
	// tombstone. GC deletes the value first, so list again, and drop the values that are gone.
	second, err := c.listOnce(id)
	if err != nil {
		return nil, err
	}
	for leaf, e := range first.entries {
		if e.subfolder() {
			continue
		}
		for _, v := range e.versions(disk.Key{}) {
			if v.Live() && !second.entries[leaf].has(idOf(v)) {
				first.remove(leaf, idOf(v))
			}
		}
	}
	return first, nil
}

func (c *Catalog) listOnce(id disk.Folder) (*folder, error) {
	// Allocating entries in blocks, and the map at its final size, halves the time for a large folder.
	var blocks [][]entry
	var block []entry
	var subfolders []string
	var ids idMaker
	count := 0
	err := c.dir.List(id, func(e disk.Entry) {
		if e.Role == disk.Subfolder {
			subfolders = append(subfolders, e.Segment)
		}
		if e.Role != disk.VersionFile {
			return
		}
		if len(block) == cap(block) {
			blocks, block = append(blocks, block), make([]entry, 0, min(4+count, blockSize))
		}
		count++
		block = append(block, entry{name: strings.Clone(e.Segment), versionID: ids.id(e.Time, suffix{e.Ext, e.TTL})})
	})
	if err != nil {
		return nil, err
	}
	f := &folder{entries: make(map[string]*entry, count+len(subfolders))}
	for _, segment := range subfolders {
		f.addSubfolder(segment)
	}
	var several []*entry
	for _, block := range append(blocks, block) {
		for i := range block {
			if first := f.entries[block[i].name]; first == nil {
				f.entries[block[i].name] = &block[i]
			} else {
				if first.older == nil {
					several = append(several, first)
				}
				first.setOlder(append(first.olderIDs(), block[i].versionID))
			}
		}
	}
	f.removed = count + len(subfolders) - len(f.entries) // older versions have taken room in the blocks
	for _, e := range several {
		ids := append(e.olderIDs(), e.versionID)
		slices.SortFunc(ids, compareIDs)
		ids = slices.Compact(ids) // a changing folder may list a name twice
		e.versionID = ids[len(ids)-1]
		e.setOlder(ids[:len(ids)-1])
	}
	return f, nil
}
