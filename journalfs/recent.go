package journalfs

import (
	"bytes"
	"slices"
	"sync"

	"github.com/fsjournal/fsjournal/persist"
)

// The newest recent file is stored again with more lines while the whole fits
// in one disk block. That costs no more than a new file would, and leaves
// packing far fewer to delete. A file of this size or more never changes.
const maxGrowingBytes = 4096

// An append of more than this goes straight into a pack.
const maxRecentFileBytes = 120 << 10

// recentFile is a small file of entries with consecutive positions, not yet packed.
type recentFile struct {
	persist.Object
	entries []Entry
	lines   int

	summing   sync.Once
	checksums []uint64 // the running sum at each entry
}

func (r *recentFile) first() int64 { return r.entries[0].Position }
func (r *recentFile) last() int64  { return r.entries[len(r.entries)-1].Position }

// grewInto reports whether o is r, with or without more lines.
func (r *recentFile) grewInto(o persist.Object) bool {
	return bytes.HasPrefix(o.Data, r.Data) && (len(o.Data) == len(r.Data) || r.endsLine())
}

func (r *recentFile) endsLine() bool { return bytes.HasSuffix(r.Data, []byte("\n")) }

// parseRecent reads the file that starts after a position. It does not parse
// again what known, an earlier reading of the same key or nil, already holds.
func (j *Journal) parseRecent(o persist.Object, after int64, known *recentFile) (*recentFile, error) {
	r, rest := &recentFile{Object: o}, o.Data
	w := lineWalker{path: j.db.Path(o.Version), last: after, dense: true}
	if known != nil && known.grewInto(o) {
		r.entries, rest = slices.Clip(known.entries), rest[len(known.Data):]
		w.lines, w.last = known.lines, known.last()
	}
	r.entries = slices.Grow(r.entries, bytes.Count(rest, []byte("}\n")))
	if err := w.walk(rest, func(e *Entry, _ int) { r.entries = append(r.entries, *e) }); err != nil {
		return nil, err
	}
	if len(r.entries) == 0 {
		return nil, damaged(w.path, "it holds no entry")
	}
	r.lines = w.lines
	return r, nil
}

// recentWith returns the file, without its version, that adds entries to v. It
// returns nil if they are too many for a recent file, or leave a gap.
func (v *view) recentWith(fresh []Entry) *recentFile {
	if fresh[len(fresh)-1].Position != v.last()+int64(len(fresh)) {
		return nil
	}
	file := &recentFile{}
	file.Key, file.Data = recentKey(v.last()+1), make([]byte, 0, min(len(fresh)*256, maxRecentFileBytes))
	for i := range fresh {
		file.Data = appendLine(file.Data, &fresh[i])
		if len(file.Data) > maxRecentFileBytes {
			return nil
		}
	}
	if r := v.newest(); r != nil && r.endsLine() && len(r.Data)+len(file.Data) <= maxGrowingBytes {
		file.Key, file.Data = r.Key, slices.Concat(r.Data, file.Data)
		file.entries, file.lines = r.entries, r.lines
	}
	file.entries, file.lines = slices.Concat(file.entries, fresh), file.lines+len(fresh)
	return file
}

// packRecent adds recent files' entries to a pack, and their removal to a batch.
func (j *Journal) packRecent(b *persist.Batch, files []*recentFile, add func(*Entry)) {
	for _, r := range files {
		for i := range r.entries {
			add(&r.entries[i])
		}
		b.Delete(j.class, r.Key)
	}
}
