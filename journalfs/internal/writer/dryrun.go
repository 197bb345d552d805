package writer

import (
	"context"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
)

// dryRun decides jobs without writing to the store. It keeps their entries in a temporary file, so that later
// rows are checked against earlier ones.
type dryRun struct {
	unsaved []entry.Entry // the previous job's entries, saved only if another job follows
	scratch segment.Scratch
}

// append is [Writer.Append] without the commit.
func (r *dryRun) append(ctx context.Context, w *Writer, job *Job) error {
	pw := segment.PackWriter{Expect: len(r.unsaved)}
	for i := range r.unsaved {
		pw.Add(&r.unsaved[i])
	}
	for _, p := range pw.Finish() {
		if err := r.scratch.Add(w.Keyspace, p); err != nil {
			return err
		}
	}
	job.dryRun = r.scratch.View
	p, err := w.plan(ctx, job)
	if err == nil {
		job.numbering, r.unsaved = p.numbering, p.added
	}
	return err
}
