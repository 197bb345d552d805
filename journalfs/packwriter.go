package journalfs

import (
	"bytes"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/fsjournal/fsjournal/journalfs/internal/packindex"
	"github.com/fsjournal/fsjournal/persist"
)

const (
	maxPackEntries = packindex.MaxRows
	maxPackBytes   = 32 << 20
	maxLineBytes   = 16 << 10 // with every part at its limit and escaped
)

// newPack is a pack and its index, not yet stored.
type newPack struct {
	packInfo
	lines, index []byte
}

// packWriter turns entries, given in order of position, into as few packs as hold them.
type packWriter struct {
	erasures int64 // for their names
	expect   int   // about how many entries will come

	done        []newPack
	lines       []byte
	index       packindex.Builder
	first, last int64
}

func (w *packWriter) add(e *Entry) {
	const sample = 64 // lines from which to judge the size of the rest
	switch w.index.Len() {
	case 0:
		w.first = e.Position
	case sample:
		rest := max(0, min(w.expect, maxPackEntries)-sample)
		w.lines = slices.Grow(w.lines, min(rest*(len(w.lines)/sample+16), maxPackBytes))
	}
	start := len(w.lines)
	w.last, w.lines = e.Position, appendLine(w.lines, e)
	w.index.Add(indexRow(e, len(w.lines), xxhash.Sum64(w.lines[start:])))
	if w.index.Len() == maxPackEntries || len(w.lines) > maxPackBytes-maxLineBytes {
		w.finish()
	}
}

// finish ends the pack in hand, and returns all that were made.
func (w *packWriter) finish() []newPack {
	if entries := w.index.Len(); entries > 0 {
		size := int64(len(w.lines))
		info := packInfo{packName(w.first, w.last, w.erasures), w.first, w.last, entries, size}
		index := w.index.Finish(packindex.Source{Size: size, Sum: xxhash.Sum64(w.lines)})
		w.done = append(w.done, newPack{info, w.lines, index})
		w.lines, w.index, w.expect = nil, packindex.Builder{}, w.expect-entries
	}
	return w.done
}

// storePacks adds packs to a batch and returns their rows for the manifest.
func (j *Journal) storePacks(b *persist.Batch, packs []newPack, opts ...persist.WriteOption) []packInfo {
	infos := make([]packInfo, len(packs))
	for i, p := range packs {
		// In this order: an index older than its pack is not trusted.
		// As readers, which a batch does not copy.
		b.Store(j.class, packsFolder+p.Name, bytes.NewReader(p.lines), append(opts, persist.Ext(linesExt))...)
		b.Store(j.class, indexFolder+p.Name, bytes.NewReader(p.index), persist.Ext(indexExt))
		infos[i] = p.packInfo
	}
	return infos
}

func (j *Journal) deletePack(b *persist.Batch, p *pack) {
	b.Delete(j.class, p.key())
	b.Delete(j.class, p.indexKey())
}
