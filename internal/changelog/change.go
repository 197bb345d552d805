// Package changelog keeps the names of what was committed, in commit order, after the
// commit log has retired the records. It holds no values.
//
// It is a series of segment files, with one checksummed block for each generation of the
// commit log. Only the blocks of retired generations count, so an append may be cut off
// anywhere and done again. Whatever is missing or damaged makes the cursors before it too
// old; no change is ever skipped. Appends and erasures must exclude each other, and
// readers need no lock.
package changelog

import (
	"errors"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/keys"
)

// Package persist exports and documents these errors.
var (
	ErrTooOld   = errors.New("the changes that follow the cursor are no longer kept")
	ErrDiverged = errors.New("the cursor is from before a restore or a repair, or from another store")
)

// Kind says how a change came about.
type Kind uint8

// The kinds of change.
const (
	Written Kind = iota // a commit added the version
	Noted               // the store found it so: a change by hand, or an expiry without a tombstone
	Purged              // changes to the class have been erased; only the class is set
)

// Change is a key's new state.
type Change struct {
	disk.Version
	Kind    Kind
	Expired bool
	Edited  int64 // see [disk.Version.EditedAt]
}

// Removal returns the change that says that a version is gone, and its key with it.
func Removal(v disk.Version, expired bool) Change {
	return Change{Version: disk.Version{Key: v.Key, Time: v.Time, Ext: keys.Deleted}, Kind: Noted, Expired: expired}
}

// SameState reports whether two changes leave a key in the same state.
func (c Change) SameState(other Change) bool {
	return c.Tombstone() && other.Tombstone() || c.Version == other.Version && c.Edited == other.Edited
}

// Mark is a point in commit order. A restored store uses positions again, so a mark also
// has a checksum of the record that ends there.
type Mark struct {
	Pos uint64 // in the commit log: a generation, then an offset
	Sum uint32
}

// StartOf returns the mark at the start of a generation. It is valid only where the change log begins.
func StartOf(gen uint32) Mark { return Mark{Pos: uint64(gen) << 32} }

// Generation returns the generation of the commit log that the mark is in.
func (m Mark) Generation() uint32 { return uint32(m.Pos >> 32) }

// Batch is the changes of one record, and the mark at its end.
type Batch struct {
	Mark
	Changes []Change
}
