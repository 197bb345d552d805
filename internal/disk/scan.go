package disk

import (
	"cmp"
	"errors"
	"io/fs"
	"strings"

	"github.com/fsjournal/fsjournal/internal/diskmap"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// Scan is [Dir.Walk] in bounded memory. It calls visit with each entry of top and of the folders below
// it, in no order. If visit returns [fs.SkipDir] for a subfolder, that is left out.
func (d *Dir) Scan(top Folder, visit func(Folder, Entry) error) error {
	var level, below diskmap.Map
	defer level.Close()
	defer below.Close()
	deeper := false
	list := func(f Folder) error {
		var visitErr error
		err := d.List(f, func(e Entry) {
			if visitErr != nil {
				return
			}
			visitErr = visit(f, e)
			switch {
			case e.Role != Subfolder:
			case errors.Is(visitErr, fs.SkipDir):
				visitErr = nil
			case visitErr == nil:
				child := f.Child(e.Segment)
				deeper, visitErr = true, below.Put(child.Class+"\x00"+child.Prefix, "")
			}
		})
		return cmp.Or(visitErr, err)
	}
	err := list(top)
	for deeper && err == nil {
		level.Close()
		level, below, deeper = below, diskmap.Map{}, false
		err = level.Each(func(folder, _ string) error {
			class, prefix, _ := strings.Cut(folder, "\x00")
			return list(Folder{Class: class, Prefix: prefix})
		})
	}
	return err
}

// SortedEntries is a folder's entries, in bounded memory.
type SortedEntries struct {
	folder Folder
	roles  diskmap.Map // by segment and name
}

// ListSorted is [Dir.List] for a caller that needs the entries in order. The caller closes the result.
func (d *Dir) ListSorted(f Folder) (*SortedEntries, error) {
	sorted := &SortedEntries{folder: f}
	var putErr error
	err := d.List(f, func(e Entry) {
		if putErr == nil {
			putErr = sorted.roles.Put(e.Segment+"\x00"+e.Name, string(rune(e.Role)))
		}
	})
	if err := cmp.Or(err, putErr); err != nil {
		sorted.Close()
		return nil, err
	}
	return sorted, nil
}

// Each calls visit with the entries, by segment and then by name. So each key's versions come together.
func (s *SortedEntries) Each(visit func(Entry) error) error {
	return s.roles.Each(func(key, role string) error {
		segment, name, _ := strings.Cut(key, "\x00")
		if Role(role[0]) == VersionFile {
			return visit(Classify(s.folder, name, vfs.Regular))
		}
		return visit(Entry{Role: Role(role[0]), Name: name, Segment: segment})
	})
}

// Close frees the entries.
func (s *SortedEntries) Close() { s.roles.Close() }
