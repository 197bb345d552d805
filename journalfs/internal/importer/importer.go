// Package importer adds the rows of a JSON or CSV file to a journal, in bounded memory.
// It refuses an ambiguous row rather than guess, and goes on with the rest. An import can always be repeated.
package importer

import (
	"cmp"
	"context"
	"errors"
	"io"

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

	sorting bool // rows are held until all are read
	sorter  rowSorter

	exportedThrough int64 // if the file is a CSV export, the last position that it may have taken from this journal

	early    rowSorter // the cancellations that came before their activities
	retrying bool      // they are being added again

	chunk, spare []writer.Request
	chunkBytes   int
	job          writer.Job
	writing      chan error // nil unless job is under way
}

// A chunk becomes one pack. It is a little larger than the packs that are merged later, to allow for some rows that
// add nothing. An import's memory is mostly one chunk, and the rows that are read while it is written.
const (
	maxChunkRows  = segment.MaxPackEntries / 2 * 17 / 16
	maxChunkBytes = segment.MaxPackBytes / 3 * 17 / 16
	maxRowsAhead  = maxChunkRows / 3
	minBulkRows   = 256 // from here on, one pass over the indexes is quicker than a search for each key
)

func (im *importer) run(ctx context.Context, r io.Reader) error {
	text, compressed, err := unpack(r)
	if err != nil {
		return err
	}
	decoder, err := newRowDecoder(im.opts)
	if err != nil {
		return err
	}
	// Only the end of the file shows that its compressed data is sound, or that it lacks a column which the map names.
	im.sorting = compressed || len(im.opts.Map) > 0
	err = readRows(text, decoder, func(line int64, e *entry.Entry, invalid error) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		if errors.Is(invalid, errMappedNote) {
			return &RowError{line, invalid}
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
	if decoder.isExport {
		err := im.into.WithView(ctx, func(v *segment.View) error {
			im.exportedThrough = v.Last()
			return nil
		})
		if err != nil {
			return err
		}
	}
	if err := im.addAll(ctx, &im.sorter); err != nil {
		return err
	}
	im.retrying = true
	return im.addAll(ctx, &im.early)
}

// addAll adds a sorter's rows, and waits until every row so far is written.
func (im *importer) addAll(ctx context.Context, rows *rowSorter) error {
	err := rows.drain(func(r writer.Request) error { return im.add(ctx, r) })
	if err == nil && (len(im.chunk) > 0 || !im.retrying) {
		err = im.startChunk(ctx)
	}
	if err != nil {
		return err
	}
	return im.wait(ctx)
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
	if len(im.chunk) == maxRowsAhead {
		if err := im.wait(ctx); err != nil {
			return err
		}
	}
	if n := len(im.chunk); n == cap(im.chunk) {
		size := maxChunkRows
		if n < maxRowsAhead {
			size = min(8*n+64, maxRowsAhead)
		}
		im.chunk = append(make([]writer.Request, 0, size), im.chunk...)
	}
	im.chunk = append(im.chunk, r)
	im.chunkBytes += entry.MinLineSize(&r.Given)
	if len(im.chunk) < maxChunkRows && im.chunkBytes < maxChunkBytes {
		return nil
	}
	return im.startChunk(ctx)
}

// startChunk waits for the previous chunk to be written, and starts writing the current one.
func (im *importer) startChunk(ctx context.Context) error {
	if err := im.wait(ctx); err != nil {
		return err
	}
	if im.exportedThrough > 0 {
		err := im.into.WithView(ctx, func(v *segment.View) error { return refuseRewritten(ctx, v, im.chunk, im.exportedThrough) })
		if err != nil {
			return err
		}
	}
	im.job.Requests = im.job.Requests[:0]
	for i := range im.chunk {
		im.job.Requests = append(im.job.Requests, &im.chunk[i])
	}
	im.job.Bulk = im.job.Bulk || len(im.chunk) >= minBulkRows
	im.chunk, im.spare, im.chunkBytes = im.spare[:0], im.chunk, 0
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
		case !im.retrying && errors.Is(cause, persist.ErrNotFound):
			r.Given.Position = 0 // it will come after its activity
			if err := im.early.add(r.Line, &r.Given); err != nil {
				return err
			}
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
	im.job.Release()
	clear(im.spare)
	if cap(im.spare) > cap(im.chunk) { // go on in the larger buffer
		im.chunk, im.spare = append(im.spare[:0], im.chunk...), im.chunk
		clear(im.spare)
	}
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
	return im.report, cmp.Or(err, into.Close(), errors.Join(im.sorter.close(), im.early.close(), im.notes.spilled.Close()))
}
