package store

import (
	"time"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/codec"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/internal/wal"
)

// OpKind is what an [Op] does.
type OpKind uint8

// The kinds of operation. A check only tests its conditions.
const (
	OpStore OpKind = iota
	OpDelete
	OpRename
	OpCheck
)

// Op is one operation of a commit. It can be committed once.
type Op struct {
	Kind    OpKind
	Key, To disk.Key // To is a rename's new key
	Expect  []Condition
	TTL     time.Duration // of a store
	KeepTTL bool          // the new version takes over the old one's deadline instead, as in a rename

	note        *wal.Note    // logged if it still holds; otherwise the operation does nothing
	evenExpired bool         // delete the key though it has expired
	value       content      // of a store, or what a rename moves
	tombstone   content      // of a delete or a rename
	source      disk.Version // where a rename's value came from, unless from this commit
}

// SetValue gives a store its value.
func (op *Op) SetValue(value codec.Encoded) { op.value.Encoded = value }

// conditional reports whether the operation must respect its keys' locks.
func (op *Op) conditional() bool { return len(op.Expect) > 0 || op.Kind == OpRename }

// keys returns the keys that the operation reads or writes.
func (op *Op) keys() []disk.Key {
	if op.Kind == OpRename {
		return []disk.Key{op.Key, op.To}
	}
	return []disk.Key{op.Key}
}

// Condition says that a key is absent, or else that its newest version has a certain time.
type Condition struct {
	Absent bool
	Time   int64
	Edited int64 // see [disk.Version.EditedAt]
}

// Preconditions is the state that a commit was worked out from. [Store.Update] and
// [Store.UpdateRange] start again if any of it has changed. Unlike conditions, they
// wait for no locks.
type Preconditions struct {
	Held *Lock // the caller's, or nil

	assumed   []disk.Version // each is its key's newest, or has no Ext for an absent key
	unedited  *vfs.Info      // the file of the first of those, as it was read; may be nil
	unchanged *catalog.Feed  // no key in its range has changed; may be nil
}

// Assume adds that v is its key's newest version or, if it has no Ext, that the key is absent.
func (p *Preconditions) Assume(v disk.Version) { p.assumed = append(p.assumed, v) }

// content is what a new file holds, and the file once it is made.
type content struct {
	codec.Encoded
	folder disk.Folder
	draft  *disk.Draft // for a small value, which also goes into the log
	temp   string      // for a large one
}

func (c *content) made() bool { return c.draft != nil || c.temp != "" }
