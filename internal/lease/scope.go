package lease

import (
	"maps"

	"github.com/cespare/xxhash/v2"

	"github.com/fsjournal/fsjournal/internal/disk"
)

// maxHashes is how many keys and prefixes a scope names, before it takes whole classes.
const maxHashes = 256

// Scope is a set of keys. The zero value is empty.
type Scope struct {
	// Hashes has, for each length, the hashes of the texts of that length with which a key's
	// text may start. That text is the class, a zero byte, the key and a zero byte.
	Hashes map[int]map[uint64]bool `json:"hashes"`

	count int
}

// AddKey adds one key.
func (s *Scope) AddKey(k disk.Key) { s.AddPrefix(k.Class, k.Name+"\x00") }

// AddPrefix adds the keys of a class that have a prefix. The class "" adds every key.
func (s *Scope) AddPrefix(class, prefix string) {
	if s.count >= maxHashes {
		prefix = ""
	}
	text := ""
	if class != "" {
		text = class + "\x00" + prefix
	}
	if s.Hashes == nil {
		s.Hashes = map[int]map[uint64]bool{}
	}
	if s.Hashes[len(text)] == nil {
		s.Hashes[len(text)] = map[uint64]bool{}
	}
	if hash := xxhash.Sum64String(text); !s.Hashes[len(text)][hash] {
		s.Hashes[len(text)][hash] = true
		s.count++
	}
}

// Covers reports whether a key is in the scope.
func (s *Scope) Covers(k disk.Key) bool {
	text := k.Class + "\x00" + k.Name + "\x00"
	for length, hashes := range s.Hashes {
		if length <= len(text) && hashes[xxhash.Sum64String(text[:length])] {
			return true
		}
	}
	return false
}

// Clone returns a copy that later additions do not change.
func (s *Scope) Clone() Scope {
	clone := Scope{Hashes: make(map[int]map[uint64]bool, len(s.Hashes)), count: s.count}
	for length, hashes := range s.Hashes {
		clone.Hashes[length] = maps.Clone(hashes)
	}
	return clone
}
