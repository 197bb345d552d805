package replica

import (
	"io/fs"
	"slices"

	"github.com/fsjournal/fsjournal/internal/changelog"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/internal/syncnames"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
	"github.com/fsjournal/fsjournal/persist"
)

// A rename travels as a write and a delete. The delete says where the value went, so that
// in every store a purge of the new name also removes what is left under the old one.

// maxRenames bounds a chain of renames that is followed, since it may be a circle.
const maxRenames = 64

// addRenames notes the new names in a batch that has nothing but renames, each of which
// logs its value and then its tombstone. GC may remove the tombstones before a scan reads them.
func (h *history) addRenames(changes []changelog.Change) {
	for pair := range slices.Chunk(changes, 2) {
		if len(pair) < 2 || !pair[0].Live() || pair[1].Ext != keys.Moved || pair[0].Class != pair[1].Class {
			return
		}
	}
	for pair := range slices.Chunk(changes, 2) {
		h.renames[pair[1].Version] = pair[0].Name
	}
}

// newNameOf returns the name that a key's value has after the renames since the last scan,
// or nothing if its newest version is not the tombstone of one.
func (s *scan) newNameOf(v disk.Version) (newName syncnames.Hash, err error) {
	if h := s.history.keys[v.Key]; v.Ext == "" && h != nil {
		v = h.newest
	}
	for i := 0; i < maxRenames && v.Ext == keys.Moved; i++ {
		name, logged := s.history.renames[v]
		if !logged {
			if name, err = s.store.Log.NewName(v); err != nil {
				return newName, vfs.Ignore(err, fs.ErrNotExist)
			}
		}
		newName = syncnames.Of(v.Class, name).Hash()
		next := s.history.keys[disk.Key{Class: v.Class, Name: name}]
		if next == nil {
			break
		}
		v = next.newest
	}
	return newName, nil
}

// oldNames returns the absent keys whose values were renamed to one of some keys, in any number of steps.
func (s *scan) oldNames(of map[syncnames.ID]bool) (old []syncnames.ID) {
	type target struct {
		class string
		syncnames.Hash
	}
	sources := map[target][]syncnames.ID{}
	for id, rec := range s.records {
		if to := rec.winner().movedTo; to != "" && !of[id] {
			sources[target{id.Class(), to}] = append(sources[target{id.Class(), to}], id)
		}
	}
	follow := func(id syncnames.ID) {
		to := target{id.Class(), id.Hash()}
		old = append(old, sources[to]...)
		delete(sources, to)
	}
	for id := range of {
		follow(id)
	}
	for i := 0; i < len(old); i++ {
		follow(old[i])
	}
	return old
}

// withoutSecretNames drops the new names that are not among the keys that the peer is offered.
func (s *sender) withoutSecretNames(siblings []sibling) []sibling {
	for i := range siblings {
		if to := siblings[i].movedTo; to != "" && !s.outgoing.all && !s.isSelected(to) {
			siblings = slices.Clone(siblings)
			siblings[i].movedTo = ""
		}
	}
	return siblings
}

func (s *sender) isSelected(h syncnames.Hash) bool {
	if s.hashes == nil {
		s.hashes = make(map[syncnames.Hash]bool, len(s.selected))
		for _, rec := range s.selected {
			s.hashes[rec.id.Hash()] = true
		}
	}
	return s.hashes[h]
}

// tombstoneOptions gives a delete the tombstone of a rename, if the page has the key's new name.
func (p *page) tombstoneOptions(class string, deleted sibling) []persist.WriteOption {
	for range maxRenames {
		o := p.offers[deleted.movedTo]
		if o == nil || o.id.Class() != class {
			break
		} else if o.hasValues() {
			return []persist.WriteOption{store.MovedTo(o.name).(persist.WriteOption)}
		}
		deleted = o.winner()
	}
	return nil
}
