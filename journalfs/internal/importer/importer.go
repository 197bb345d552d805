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
	writer      *writer.Writer
	notify      func(context.Context, []*writer.Request) error
	opts        *Options
	report      Report
	observerErr error

	sorting bool
	sorter  rowSorter

	chunk, spare []writer.Request
	job          writer.Job
	dryRun       writer.DryRun
	writing      chan error // nil unless job is under way
}

func (im *importer) run(ctx context.Context, r io.Reader) error {
	err := readRows(r, im.opts, func(line int64, e *entry.Entry, invalid error) error {
		if err := ctx.Err(); err != nil {
			return err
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
	if err := im.sorter.drain(newRowDecoder(im.opts), func(r writer.Request) error { return im.add(ctx, r) }); err != nil {
		return err
	}
	return im.startChunk(ctx)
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
	write, done := im.writer.Append, make(chan error, 1)
	if im.opts.DryRun {
		write = im.dryRun.Append
	}
	im.writing = done
	go func() { done <- write(ctx, &im.job) }()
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
	if !im.opts.DryRun {
		im.observerErr = cmp.Or(im.observerErr, im.notify(ctx, im.job.Requests))
	}
	return nil
}

// Run imports a file. It calls notify with each chunk of requests that it has written.
func Run(ctx context.Context, w *writer.Writer, r io.Reader, opts *Options, notify func(context.Context, []*writer.Request) error) (Report, error) {
	if w.DB.ReadOnly() && !opts.DryRun {
		return Report{}, persist.ErrReadOnly
	}
	im := &importer{writer: w, opts: opts, notify: notify, job: writer.Job{Imported: true}, dryRun: writer.DryRun{Writer: w}}
	err := cmp.Or(im.run(ctx, r), im.wait(ctx))
	return im.report, cmp.Or(err, im.observerErr, errors.Join(im.sorter.close(), im.dryRun.Close()))
}
