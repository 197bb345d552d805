// Package importer adds the rows of a JSON Lines or CSV file to a journal, in bounded memory.
// It refuses an ambiguous row rather than guess, and goes on with the rest. An import can always be repeated.
package importer

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
	"github.com/fsjournal/fsjournal/journalfs/internal/writer"
	"github.com/fsjournal/fsjournal/persist"
)

// importer reads one chunk of rows while the one before is being written.
type importer struct {
	into   *writer.Destination
	opts   *Options
	report Report
	notes  notes

	sorting bool
	sorter  rowSorter

	chunk, spare []writer.Request
	job          writer.Job
	writing      chan error // nil unless job is under way
}

func (im *importer) run(ctx context.Context, r io.Reader) error {
	err := readRows(r, im.opts, func(line int64, e *entry.Entry, invalid error) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		if invalid == nil && entry.IsNote(e.Kind) {
			return im.addNote(ctx, line, e)
		}
		// Rows with positions may come in any order, so none can be written until all are read.
		im.sorting = im.sorting || invalid == nil && e.Position > 0
		if im.sorting && invalid == nil {
			return im.sorter.add(line, e)
		}
		return im.add(ctx, writer.Request{Given: *e, Invalid: invalid, Line: line})
	})
	if err != nil {
		return err
	}
	if err := im.wait(ctx); err != nil {
		return err
	}
	if err := im.notes.apply(ctx, im.into, im.opts.SkipTrimmed); err != nil {
		return err
	}
	if err := im.sorter.drain(newRowDecoder(im.opts), func(r writer.Request) error { return im.add(ctx, r) }); err != nil {
		return err
	}
	return im.startChunk(ctx)
}

// addNote ends the import at a bad note, since going on without it could undo an erasure.
func (im *importer) addNote(ctx context.Context, line int64, e *entry.Entry) error {
	if err := im.notes.add(e); err != nil {
		return &RowError{line, err}
	}
	if len(im.notes.marks) < segment.MaxMarksAtOnce {
		return nil
	}
	return im.notes.applyErasures(ctx, im.into)
}

func (im *importer) add(ctx context.Context, r writer.Request) error {
	if r.Invalid != nil {
		r.Given = entry.Entry{} // its strings would keep a line of any length in memory
	}
	if len(im.chunk) == cap(im.chunk) {
		im.chunk = slices.Grow(im.chunk, min(7*len(im.chunk)+64, segment.MaxPackEntries-len(im.chunk)))
	}
	im.chunk = append(im.chunk, r)
	if len(im.chunk) < segment.MaxPackEntries {
		return nil
	}
	return im.startChunk(ctx)
}

// startChunk waits for the previous chunk to be written, and starts writing the current one.
func (im *importer) startChunk(ctx context.Context) error {
	if err := im.wait(ctx); err != nil {
		return err
	}
	im.job.Requests = im.job.Requests[:0]
	for i := range im.chunk {
		im.job.Requests = append(im.job.Requests, &im.chunk[i])
	}
	im.chunk, im.spare = im.spare[:0], im.chunk
	done := make(chan error, 1)
	im.writing = done
	go func() { done <- im.into.Append(ctx, &im.job) }()
	return nil
}

// wait finishes the chunk that is being written, if any.
func (im *importer) wait(ctx context.Context) error {
	if im.writing == nil {
		return nil
	}
	err := <-im.writing
	im.writing = nil
	if err != nil {
		return err
	}
	for _, r := range im.job.Requests {
		switch cause := r.Err(); {
		case cause != nil:
			im.report.Refused++
			if im.opts.OnRefused != nil {
				im.opts.OnRefused(&RowError{r.Line, cause})
			}
		case r.IsNew:
			im.report.New++
		default:
			im.report.Duplicate++
		}
	}
	im.into.Notify(ctx, im.job.Requests)
	return nil
}

// Run imports a file.
func Run(ctx context.Context, into *writer.Destination, r io.Reader, opts *Options) (Report, error) {
	if into.DB.ReadOnly() && !opts.DryRun {
		return Report{}, persist.ErrReadOnly
	}
	im := &importer{into: into, opts: opts, job: writer.Job{Imported: true}}
	err := cmp.Or(im.run(ctx, r), im.wait(ctx))
	im.report.Erased = into.Erased
	return im.report, cmp.Or(err, into.Close(), errors.Join(im.sorter.close(), im.notes.spilled.Close()))
}
