package writer

import (
	"cmp"
	"context"
	"slices"

	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
)

// Destination is the journal as one import or merge writes to it. In a dry run it writes nothing.
type Destination struct {
	*Writer
	DryRun bool
	// OnAppend tells observers and live projections of a job's requests.
	OnAppend func(context.Context, []*Request) error
	// OnMarks applies another journal's erasures in full. Its warning does not end the import or merge.
	OnMarks func(context.Context, []segment.Mark) (erased Erased, warning, err error)

	Erased  Erased
	dryRun  dryRun
	warning error
	resumed bool // Erase has looked for an erasure that was interrupted
}

// Append is [Writer.Append], or its dry run.
func (d *Destination) Append(ctx context.Context, job *Job) error {
	if d.DryRun {
		return d.dryRun.append(ctx, d.Writer, job)
	}
	return d.Writer.Append(ctx, job)
}

// Notify calls OnAppend, and keeps its first failure for Close.
func (d *Destination) Notify(ctx context.Context, requests []*Request) {
	if !d.DryRun {
		d.warning = cmp.Or(d.warning, d.OnAppend(ctx, requests))
	}
}

// Erase applies those of another journal's marks that are new here. Its first call also finishes any such erasure
// that was interrupted.
func (d *Destination) Erase(ctx context.Context, marks []segment.Mark) error {
	v, err := d.Current(ctx)
	if err != nil {
		return err
	}
	marks = slices.DeleteFunc(marks, func(m segment.Mark) bool { return !v.Digests.Lacks(m) })
	resume := v.Erasing && !d.resumed
	d.resumed = true
	if len(marks) == 0 && !resume {
		return nil
	}
	var erased Erased
	var warning error
	if d.DryRun {
		erased, _, err = d.FindMarked(ctx, marks)
	} else {
		erased, warning, err = d.OnMarks(ctx, marks)
	}
	d.Erased.add(erased)
	d.warning = cmp.Or(warning, d.warning)
	return err
}

// Close discards what a dry run kept, and returns the first warning.
func (d *Destination) Close() error { return cmp.Or(d.warning, d.dryRun.scratch.File.Close()) }
