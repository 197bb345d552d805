package writer

import (
	"context"

	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
)

// dryRun decides jobs without writing to the store. It keeps their entries in a temporary file, so that later
// rows are checked against earlier ones.
type dryRun struct {
	unsaved []segment.BuiltPack // the previous job's entries, saved only if another job follows
	scratch segment.Scratch
}

// append is [Writer.Append] without the commit.
func (r *dryRun) append(ctx context.Context, w *Writer, job *Job) error {
	for _, p := range r.unsaved {
		if err := r.scratch.Add(w.Keyspace, p); err != nil {
			return err
		}
	}
	job.dryRun, r.unsaved = r.scratch.View, nil
	p, err := w.plan(ctx, job)
	if err != nil {
		return err
	}
	pw := segment.PackWriter{Expect: len(p.added)}
	for i := range p.added {
		pw.Add(&p.added[i])
	}
	job.numbering, r.unsaved = p.numbering, pw.Finish()
	return nil
}
