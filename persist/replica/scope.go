package replica

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fsjournal/fsjournal/internal/syncnames"
	"github.com/fsjournal/fsjournal/keys"
)

// Scope is a set of keys. The zero Scope has none.
type Scope struct {
	all    bool
	ranges []keyRange
}

// keyRange is the keys of a class that start with a prefix.
type keyRange struct {
	class, prefix string
	folder        string // see [syncnames.Folder]
}

const maxRanges = 1024

// All returns the scope of every key.
func All() Scope { return Scope{all: true} }

// Only returns the scope of some classes and prefixes, each written as "CLASS" or
// "CLASS/PREFIX". A journal is in a scope only if its whole class is.
func Only(ranges ...string) (s Scope) {
	for _, text := range ranges {
		class, prefix, _ := strings.Cut(text, "/")
		s.ranges = append(s.ranges, keyRange{class, prefix, syncnames.Folder(class, prefix)})
	}
	return s
}

func (r keyRange) String() string { return r.class + "/" + r.prefix }

func (s Scope) check() error {
	if len(s.ranges) > maxRanges {
		return fmt.Errorf("a scope has %d ranges, over the limit of %d", len(s.ranges), maxRanges)
	}
	for _, r := range s.ranges {
		if err := keys.CheckClass(r.class); err != nil {
			return err
		}
	}
	return nil
}

func (s Scope) empty() bool { return !s.all && len(s.ranges) == 0 }

// contains reports whether a key is in the scope, and so every key that starts with it.
func (s Scope) contains(class, key string) bool {
	return s.all || slices.ContainsFunc(s.ranges, func(r keyRange) bool { return r.class == class && strings.HasPrefix(key, r.prefix) })
}

func (s Scope) touches(class string) bool {
	return s.all || slices.ContainsFunc(s.ranges, func(r keyRange) bool { return r.class == class })
}

// containsID judges a key whose name is not known, by its folders. That is not certain where
// a prefix ends within a name.
func (s Scope) containsID(id syncnames.ID) (perhaps, certainly bool) {
	for _, r := range s.ranges {
		if strings.HasPrefix(string(id), r.folder) {
			perhaps = true
			certainly = certainly || r.prefix == "" || strings.HasSuffix(r.prefix, "/")
		}
	}
	return perhaps || s.all, certainly || s.all
}

func (s Scope) includes(other Scope) bool {
	return s.all || !other.all && !slices.ContainsFunc(other.ranges, func(r keyRange) bool { return !s.contains(r.class, r.prefix) })
}

func (s Scope) intersect(other Scope) (both Scope) {
	if s.all {
		return other
	} else if other.all {
		return s
	}
	for _, r := range slices.Concat(s.ranges, other.ranges) {
		if s.contains(r.class, r.prefix) && other.contains(r.class, r.prefix) && !both.contains(r.class, r.prefix) {
			both.ranges = append(both.ranges, r)
		}
	}
	return both
}
