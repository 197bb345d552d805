package writer

import (
	"context"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
)

// DryRun stands in for the store in a dry run. It keeps what would have been
// written as packs in a scratch file, so that later rows meet the earlier ones.
type DryRun struct {
	Writer  *Writer
	unsaved []entry.Entry // the last plan's, which need keeping only if another follows
	scratch segment.Scratch
}

func (r *DryRun) Append(ctx context.Context, job *Job) error {
	pw := segment.PackWriter{Expect: len(r.unsaved)}
	for i := range r.unsaved {
		pw.Add(&r.unsaved[i])
	}
	for _, p := range pw.Finish() {
		if err := r.scratch.Add(r.Writer.Keyspace, p); err != nil {
			return err
		}
	}
	job.dryRun = r.scratch.View
	p, err := r.Writer.plan(ctx, job)
	if err == nil {
		job.numbering, r.unsaved = p.numbering, p.added
	}
	return err
}

// Close discards what the dry run kept.
func (r *DryRun) Close() error { return r.scratch.File.Close() }
