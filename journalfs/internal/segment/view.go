package segment

import (
	"bytes"
	"context"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/keytable"

	"github.com/fsjournal/fsjournal/persist"
)

// View is an immutable snapshot of the journal. It holds no file open, so reading a file that has since been
// removed gives a [StaleError].
type View struct {
	Manifest
	ManifestFile persist.Object // the manifest's file
	PackFiles    []*Pack
	Starts       []int64 // the number of entries before each pack, and then the total
	Recent       []*RecentFile
	Digests      Digests
	KeyFiles     []*KeyFile // of the trimmed entries
	keys         *keyIndex  // shared with later views, as long as entries are only added
	loaded       time.Time
}

func sameVersion(a, b persist.Version) bool { return a.Key == b.Key && a.Time.Equal(b.Time) }

func sameObject(a, b persist.Object) bool {
	return sameVersion(a.Version, b.Version) && bytes.Equal(a.Data, b.Data)
}

// Last returns the highest position ever assigned.
func (v *View) Last() int64 {
	if r := v.Newest(); r != nil {
		return r.Last()
	}
	return v.Through
}

// Newest returns the last recent file, or nil.
func (v *View) Newest() *RecentFile {
	if len(v.Recent) == 0 {
		return nil
	}
	return v.Recent[len(v.Recent)-1]
}

func (v *View) packed() int64 { return v.Starts[len(v.PackFiles)] }

// Count returns the number of entries.
func (v *View) Count() int64 { return v.packed() + v.Last() - v.Through }

// With returns v with a recent file added, or put in place of the newest.
func (v *View) With(file *RecentFile) *View {
	next, keep := *v, len(v.Recent)
	if r := v.Newest(); r != nil && r.Key == file.Key {
		keep--
	}
	next.Recent = append(slices.Clip(v.Recent[:keep]), file)
	return &next
}

// recheckEvery is how long an edit by hand can go unnoticed. Writes through the store are seen at once.
const recheckEvery = 500 * time.Millisecond

// keyIndex finds entries by key. It identifies an entry by its ordinal, the number of entries before it, which
// packing does not change. It keeps the newest keys in memory and searches the packs' indexes for the rest.
// After every ProbesPerLoad searches it loads one more pack's keys, so a short program reads little and a long
// one gets faster.
type keyIndex struct {
	mu       sync.Mutex
	table    keytable.Table
	from, to int64 // the ordinals in table
	probes   int
	lacks    []bool // a reusable buffer
}

// packAt returns the place in v.packs of the pack that holds an ordinal.
func (v *View) packAt(ordinal int64) int {
	i, _ := slices.BinarySearch(v.Starts, ordinal+1)
	return i - 1
}

// entryAt returns an entry that the caller must not change.
func (v *View) entryAt(ctx context.Context, ordinal int64) (*entry.Entry, error) {
	if ordinal >= v.packed() {
		position := v.Through + 1 + ordinal - v.packed()
		r := v.Recent[sort.Search(len(v.Recent), func(i int) bool { return v.Recent[i].Last() >= position })]
		return &r.Entries[position-r.first()], nil
	}
	i := v.packAt(ordinal)
	r, err := v.PackFiles[i].reader(ctx)
	if err != nil {
		return nil, err
	}
	return r.entry(int(ordinal - v.Starts[i]))
}

// NextRecent returns the recent file that appends entries to v, still without a version. It returns nil if they
// are too many for one, or leave a gap.
func (v *View) NextRecent(added []entry.Entry) *RecentFile {
	if added[len(added)-1].Position != v.Last()+int64(len(added)) {
		return nil
	}
	file := &RecentFile{}
	file.Key, file.Data = RecentKey(v.Last()+1), make([]byte, 0, min(len(added)*256, maxRecentFileBytes))
	for i := range added {
		file.Data = entry.AppendLine(file.Data, &added[i])
		if len(file.Data) > maxRecentFileBytes {
			return nil
		}
	}
	if r := v.Newest(); r != nil && r.endsLine() && len(r.Data)+len(file.Data) <= maxGrowingBytes {
		file.Key, file.Data = r.Key, slices.Concat(r.Data, file.Data)
		file.Entries, file.lines = r.Entries, r.lines
	}
	file.Entries, file.lines = slices.Concat(file.Entries, added), file.lines+len(added)
	return file
}

// SameFiles reports whether two views have the same file versions, with the same edits by hand.
func (v *View) SameFiles(other *View) bool {
	same := func(a, b persist.Version) bool { return sameVersion(a, b) && a.Edited.Equal(b.Edited) }
	return same(v.ManifestFile.Version, other.ManifestFile.Version) &&
		slices.EqualFunc(v.Recent, other.Recent, func(a, b *RecentFile) bool { return same(a.Version, b.Version) })
}
