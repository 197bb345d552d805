package store

import (
	"bytes"
	"time"

	"github.com/fsjournal/fsjournal/internal/codec"
	"github.com/fsjournal/fsjournal/internal/disk"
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
	Kind OpKind
	// KeepTTL has the new version take over the old one's deadline, as in a rename.
	KeepTTL bool
	// UseReserve lets the whole commit take from the reserve, as deletes do.
	UseReserve bool
	// Deferred lets its files be made later, or never.
	Deferred bool
	// Speculative, on a commit's first operation, has a refusal return at once; see [Speculative].
	Speculative  bool
	respectsLock bool // though it has no condition
	evenExpired  bool // delete the key though it has expired

	Key, To disk.Key // To is a rename's new key. A delete that has one leaves a rename's tombstone
	Expect  []Condition
	TTL     time.Duration // of a store

	note    *wal.Note // logged if it still holds; otherwise the operation does nothing
	value   content   // of a store, or what a rename moves
	removal *removal  // set by the commit of a delete or a rename
}

// removal is what only deletes and renames need. It is apart because a batch may have a million stores.
type removal struct {
	tombstone content
	source    disk.Version // where a rename's value came from, unless from this commit
}

// SetValue gives a store its value.
func (op *Op) SetValue(value codec.Encoded) { op.value.Encoded = value }

// CopyValue makes a store's bytes its own.
func (op *Op) CopyValue() { op.value.Data = bytes.Clone(op.value.Data) }

// conditional reports whether the operation must respect its keys' locks.
func (op *Op) conditional() bool { return len(op.Expect) > 0 || op.Kind == OpRename || op.respectsLock }

func (op Op) addsValue() bool { return op.Kind == OpStore || op.Kind == OpRename }

// target returns the key that gets the operation's value.
func (op *Op) target() disk.Key {
	if op.Kind == OpRename {
		return op.To
	}
	return op.Key
}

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
	Own    bool  // in a transaction, it says instead that the key has a value that the transaction wrote
}

// Writer is who makes a commit. The zero value holds no lock, and has read nothing.
type Writer struct {
	Held Locks
	// SettledAt, unless it is zero, spares the catalog the keys of a commit that has only stores without conditions.
	// It is a time from [Store.Settled], and a listing that began after that call had no later version of any of the keys.
	SettledAt int64
	tx        *Tx // whose reads must still hold; may be nil
}

// content is what a new file holds, and the file once it is made.
type content struct {
	codec.Encoded
	draft    *disk.Draft // for a small value, which also goes into the log
	spooled  *spooled    // for a large one
	deferred bool        // a small value is only in the log, for the time being
	tried    bool        // its folder may have been made for it
}

// spooled is the temporary file of a large value.
type spooled struct {
	folder disk.Folder
	name   string
}

func (c *content) made() bool { return c.draft != nil || c.spooled != nil || c.deferred }

// temp returns the name of the spooled file, or "".
func (c *content) temp() string {
	if c.spooled == nil {
		return ""
	}
	return c.spooled.name
}
