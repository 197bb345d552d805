package catalog

import (
	"strings"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/keys"
)

// Range selects keys of a class.
type Range struct {
	Class, Prefix string
	After         string // only keys that come after this one, if it is set
	Before        string // only keys that come before this one, if it is set
	Reverse       bool
	Deleted       bool // include keys whose newest version is a tombstone
	Shallow       bool // give subfolders as names that end in a slash, not their keys
}

func (r Range) contains(k disk.Key) bool {
	return (r.Class == "" || k.Class == r.Class) && strings.HasPrefix(k.Name, r.Prefix)
}

// Precedes reports whether a walk of the range comes to one key before another.
func (r Range) Precedes(a, b string) bool { return a != b && (a < b) != r.Reverse }

// Holds reports whether a walk of the range would give a key of its class.
func (r Range) Holds(name string) bool {
	return strings.HasPrefix(name, r.Prefix) && (r.After == "" || r.Precedes(r.After, name)) && !r.endsAt(name, false)
}

// endsAt reports whether a walk of the range stops when it comes to a key or a subfolder.
func (r Range) endsAt(name string, subfolder bool) bool {
	switch {
	case r.Before == "":
		return false
	case !r.Reverse:
		return name >= r.Before
	case subfolder && strings.HasPrefix(r.Before, name):
		return false // a subfolder that holds Before may also hold greater keys
	}
	return name <= r.Before
}

// visits reports whether a walk of the range visits a folder.
func (r Range) visits(id disk.Folder) bool {
	top, _ := keys.Split(r.Prefix)
	return r.Class == "" || id.Class == r.Class && (id.Prefix == top || strings.HasPrefix(id.Prefix, r.Prefix))
}

func (r Range) order() order {
	if r.Deleted {
		return everyName
	}
	return liveNames
}

// start returns the one folder that holds the whole range, and what its names
// must begin with. It fails if no valid key has the prefix.
func (r Range) start() (id disk.Folder, leafPrefix string, ok bool) {
	prefix, leafPrefix := keys.Split(r.Prefix)
	if prefix != "" {
		if valid, err := keys.Validate(prefix); err != nil || valid != prefix {
			return disk.Folder{}, "", false
		}
	}
	return disk.Folder{Class: r.Class, Prefix: prefix}, leafPrefix, true
}

// top is [Range.start] for a range that may cover all classes.
func (r Range) top() (id disk.Folder, leafPrefix string, ok bool) {
	id, leafPrefix, ok = r.start()
	if id.Class == "" {
		return disk.Folder{}, "", ok
	}
	return id, leafPrefix, ok
}
