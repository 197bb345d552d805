package segment

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/packindex"
)

// BuiltPack is a pack and its index, not yet stored.
type BuiltPack struct {
	PackInfo
	Lines, Index []byte
}

// PackWriter turns entries, given in order of position, into as few packs as hold them.
type PackWriter struct {
	Erasures int64 // for their names
	Expect   int   // about how many entries will come

	done        []BuiltPack
	Lines       []byte
	index       packindex.Builder
	first, last int64
}

// Add appends an entry.
func (w *PackWriter) Add(e *entry.Entry) {
	const sample = 64 // lines from which to judge the size of the rest
	switch w.index.Len() {
	case 0:
		w.first, w.index.Expect = e.Position, w.Expect
	case sample:
		rest := max(0, min(w.Expect, MaxPackEntries)-sample)
		w.Lines = slices.Grow(w.Lines, min(rest*(len(w.Lines)/sample+16), MaxPackBytes))
	}
	start := len(w.Lines)
	w.last, w.Lines = e.Position, entry.AppendLine(w.Lines, e)
	w.index.Add(indexRow(e, w.Lines[start:], len(w.Lines), xxhash.Sum64(w.Lines[start:])))
	if w.index.Len() == MaxPackEntries || len(w.Lines) > MaxPackBytes-entry.MaxLineBytes {
		w.Finish()
	}
}

// Finish ends the current pack, and returns all the packs built so far.
func (w *PackWriter) Finish() []BuiltPack {
	if entries := w.index.Len(); entries > 0 {
		size := int64(len(w.Lines))
		info := PackInfo{PackName(w.first, w.last, w.Erasures), w.first, w.last, entries, size}
		index := w.index.Finish(packindex.Source{Size: size, Sum: xxhash.Sum64(w.Lines)})
		w.done = append(w.done, BuiltPack{info, w.Lines, index})
		w.Lines, w.index, w.Expect = nil, packindex.Builder{}, w.Expect-entries
	}
	return w.done
}

func indexRow(e *entry.Entry, line []byte, end int, checksum uint64) packindex.Row {
	return packindex.Row{
		Key: e.Key, Member: e.Member, Object: e.Object, Verb: e.Verb,
		Position: e.Position, Time: e.OccurredAt.Unix(), Delta: e.Delta(), End: int64(end), Checksum: checksum,
		LineSum: packindex.LineSum(line),
	}
}
