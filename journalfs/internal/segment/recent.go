package segment

import (
	"bytes"
	"slices"
	"sync"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/persist"
)

// The newest recent file is stored again with more lines while the whole fits
// in one disk block. That costs no more than a new file would, and leaves
// packing far fewer to delete. A file of this size or more never changes.
const maxGrowingBytes = 4096

// An append of more than this goes straight into a pack.
const maxRecentFileBytes = 120 << 10

// RecentFile is a small file of entries with consecutive positions, not yet packed.
type RecentFile struct {
	persist.Object
	Entries []entry.Entry
	lines   int

	summing   sync.Once
	checksums []uint64 // the running sum at each entry
}

func (r *RecentFile) first() int64 { return r.Entries[0].Position }

// Last returns the file's last position.
func (r *RecentFile) Last() int64 { return r.Entries[len(r.Entries)-1].Position }

// grewInto reports whether o has r's content, perhaps followed by more lines.
func (r *RecentFile) grewInto(o persist.Object) bool {
	return bytes.HasPrefix(o.Data, r.Data) && (len(o.Data) == len(r.Data) || r.endsLine())
}

func (r *RecentFile) endsLine() bool { return bytes.HasSuffix(r.Data, []byte("\n")) }

// parseRecent parses the file that starts after a position. If known is an earlier reading of the same file,
// only the new lines are parsed.
func (k *Keyspace) parseRecent(o persist.Object, after int64, known *RecentFile) (*RecentFile, error) {
	r, rest := &RecentFile{Object: o}, o.Data
	w := lineWalker{path: k.pathOf(o.Version), last: after, dense: true}
	if known != nil && known.grewInto(o) {
		r.Entries, rest = slices.Clip(known.Entries), rest[len(known.Data):]
		w.lines, w.last = known.lines, known.Last()
	}
	r.Entries = slices.Grow(r.Entries, bytes.Count(rest, []byte("}\n")))
	if err := w.walk(rest, func(e *entry.Entry, _ []byte, _ int) { r.Entries = append(r.Entries, *e) }); err != nil {
		return nil, err
	}
	if len(r.Entries) == 0 {
		return nil, Damaged(w.path(), "it holds no entry")
	}
	r.lines = w.lines
	return r, nil
}
