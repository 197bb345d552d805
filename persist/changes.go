package persist

import (
	"context"
	"encoding/base32"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"iter"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/changelog"
	"github.com/fsjournal/fsjournal/internal/store"
)

// After either of these errors from [DB.Changes], start again with the zero [Cursor].
var (
	// ErrCursorTooOld means that some of the changes after a cursor are not kept. The store
	// keeps about the last million, and fewer on a full disk.
	ErrCursorTooOld = changelog.ErrTooOld
	// ErrCursorDiverged means that a cursor is not from this store's history: the store has
	// been restored, a repair has replaced its log, or it is another store.
	ErrCursorDiverged = changelog.ErrDiverged
)

// Cursor is a point in a store's commit order. It does not depend on the clock, and stays
// valid through GC, restarts and crashes. Save it as text. Cursors can be compared with ==,
// but two readers at the same point may hold different ones.
// A cursor belongs to the class and prefix that it was read with; with others it may give a notice.
type Cursor struct{ at store.Cursor }

var cursorEncoding = base32.StdEncoding.WithPadding(base32.NoPadding)

// String returns the cursor as 128 letters and digits, or "" for the zero Cursor.
func (c Cursor) String() string {
	if c == (Cursor{}) {
		return ""
	}
	data, _ := binary.Append(nil, binary.BigEndian, c.at) // its size is fixed, so this cannot fail
	return cursorEncoding.EncodeToString(binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data)))
}

// MarshalText returns [Cursor.String].
func (c Cursor) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText reverses [Cursor.MarshalText]. It refuses text that is mistyped or cut off.
func (c *Cursor) UnmarshalText(text []byte) error {
	var parsed Cursor
	data, _ := cursorEncoding.DecodeString(string(text)) // the comparison finds any error
	_, _ = binary.Decode(data, binary.BigEndian, &parsed.at)
	if parsed.String() != string(text) {
		return fmt.Errorf("%.60q is not a cursor", text)
	}
	*c = parsed
	return nil
}

// ChangeQuery chooses the changes that [DB.Changes] yields. The zero value chooses all, up to the present.
type ChangeQuery struct {
	Class  string // "" for all
	Prefix string // of the keys
	Follow bool   // after catching up, wait for more until the context ends
}

// ChangeSet is changes that took effect together: those of one write or [Batch] that match the query.
// A rename is a tombstone with the extension "moved", and the new key's version.
type ChangeSet struct {
	Changes []Change
	// Cursor resumes after this set. Save it together with the effect of the changes.
	Cursor Cursor
	// CaughtUp marks a set without changes, which says that all up to the present has been yielded.
	CaughtUp bool
}

// Changes yields every change after a cursor, in commit order, from any process, and then a set
// that is CaughtUp. It stops after an error, such as [ErrCursorTooOld] or [ErrCursorDiverged].
//
// With the zero Cursor, the first set is the present state: the newest version of every key that
// has a value. No change falls between that set and the next.
//
// Changes name versions, whose files GC may have removed: read the key for its present value. A
// change without a key takes the place of those that a purge has erased, and of changes by hand
// whose keys are not known; see [Change].
//
// Expiries and changes by hand have their place in the order once a writer has logged them.
// Until then they come in a set of their own before each call catches up, and so may come more than
// once. To find them, each call looks at the newest file of every key that the query matches, so
// following costs much less than calling often.
func (db *DB) Changes(ctx context.Context, after Cursor, q ChangeQuery) iter.Seq2[ChangeSet, error] {
	return func(yield func(ChangeSet, error) bool) {
		stream, err := db.store.Changes(ctx, catalog.Range{Class: q.Class, Prefix: q.Prefix}, after.at)
		if err != nil {
			yield(ChangeSet{}, err)
			return
		}
		defer stream.Close()
		for {
			next, err := stream.Next(ctx)
			set := ChangeSet{Cursor: Cursor{next.Cursor}, CaughtUp: next.CaughtUp}
			for _, c := range next.Changes {
				set.Changes = append(set.Changes, changeOf(c, false))
			}
			if !yield(set, err) || err != nil || set.CaughtUp && !q.Follow {
				return
			}
		}
	}
}
