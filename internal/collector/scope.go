package collector

import (
	"maps"

	"github.com/fsjournal/fsjournal/internal/disk"
)

// walk is [disk.Dir.Walk] over the folders that hold the scope's keys.
func (s scope) walk(d *disk.Dir, visit func(disk.Folder, []disk.Entry) error) error {
	if s.wholeClass() {
		return d.Walk(disk.Folder{Class: s.class}, visit)
	}
	for f := range s.folders() {
		var entries []disk.Entry
		if err := d.List(f, func(e disk.Entry) { entries = append(entries, e) }); err != nil {
			return err
		}
		if err := visit(f, entries); err != nil {
			return err
		}
	}
	return nil
}

func (s scope) folders() map[disk.Folder]bool {
	folders := map[disk.Folder]bool{}
	for k := range s.allKeys() {
		folders[k.Folder()] = true
	}
	return folders
}

// scope is the keys that a purge is about.
type scope struct {
	class string
	keys  map[disk.Key]struct{} // nil for the history of the whole class

	// oldNames has the names that the keys had before a rename, each with the time of that.
	oldNames map[disk.Key]int64
}

func (s scope) wholeClass() bool { return s.keys == nil }

func (s scope) covers(k disk.Key) bool {
	_, listed := s.keys[k]
	return listed || s.wholeClass() && k.Class == s.class
}

func (s scope) allKeys() map[disk.Key]struct{} {
	all := maps.Clone(s.keys)
	for k := range s.oldNames {
		all[k] = struct{}{}
	}
	return all
}
