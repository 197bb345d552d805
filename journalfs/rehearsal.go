package journalfs

import (
	"context"

	"github.com/fsjournal/fsjournal/journalfs/internal/packindex"
	"github.com/fsjournal/fsjournal/journalfs/internal/spill"
)

// rehearsal stands in for the store in a dry run. It keeps what would have been
// written as packs in a scratch file, so that later rows meet the earlier ones.
type rehearsal struct {
	j       *Journal
	added   *view
	unsaved []Entry // the last plan's, which need keeping only if another follows
	scratch spill.File
}

func (r *rehearsal) append(ctx context.Context, job *appendJob) error {
	w := packWriter{expect: len(r.unsaved)}
	for i := range r.unsaved {
		w.add(&r.unsaved[i])
	}
	for _, p := range w.finish() {
		if err := r.keep(p); err != nil {
			return err
		}
	}
	job.rehearsed = r.added
	p, err := r.j.plan(ctx, job)
	if err == nil {
		job.numbering, r.unsaved = p.numbering, p.fresh
	}
	return err
}

func (r *rehearsal) keep(written newPack) error {
	lines, err := r.scratch.Add(written.lines)
	if err != nil {
		return err
	}
	indexFile, err := r.scratch.Add(written.index)
	if err != nil {
		return err
	}
	index, err := packindex.Open(indexFile)
	if err != nil {
		return err
	}
	p := &pack{packInfo: written.packInfo, j: r.j}
	p.opened.Store(&openPack{lines: lines, index: index})
	if r.added == nil {
		r.added = &view{starts: []int64{0}, keys: &keyIndex{}}
	}
	v := r.added
	v.starts = append(v.starts, v.packed()+int64(p.Entries))
	v.packs, v.Through = append(v.packs, p), p.Last
	v.trimCaches()
	return nil
}
