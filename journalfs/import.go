package journalfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/fsjournal/fsjournal/internal/moment"
	"github.com/fsjournal/fsjournal/persist"
)

// DateOrder says how an import reads a date such as 01/02/2027. Without one,
// a date that has two readings is refused.
type DateOrder int

// The date orders.
const (
	DayFirst   = DateOrder(moment.DayFirst)
	MonthFirst = DateOrder(moment.MonthFirst)
)

// ImportOptions configures [Journal.Import]. The zero value is the default.
type ImportOptions struct {
	// DryRun counts what would happen and writes nothing to the store.
	DryRun bool
	// SkipColumns are ignored. Any other unknown column is an error, since it
	// may be a misspelling of one that matters.
	SkipColumns []string
	DateOrder   DateOrder
	Backslashes Backslashes
	// OnRefused, if set, hears of each refused row.
	OnRefused func(*RowError)
}

// ImportReport counts the rows of an import.
type ImportReport struct {
	New       int64 `json:"new"`
	Duplicate int64 `json:"duplicate"`
	Refused   int64 `json:"refused"`
}

// RowError says why a row of an import was refused.
type RowError struct {
	Line int64 // where the row starts, from 1
	Err  error
}

func (e *RowError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }

// Unwrap returns the cause.
func (e *RowError) Unwrap() error { return e.Err }

// Import adds the entries in a file of JSON Lines or CSV, telling which by its
// content. It honours each row's kind and recorded_at, and takes activities of
// any age. Rows with positions are added in that order, and an empty journal
// keeps the positions.
//
// A bad row is counted and does not stop the rest. An error means that the file
// as a whole is unusable or that writing failed, and the report counts what was
// done by then. Importing a file again is always safe.
//
// Memory is bounded. A large file with positions is sorted in the system's
// temporary folder, which a dry run uses too.
func (j *Journal) Import(ctx context.Context, r io.Reader, opts *ImportOptions) (report ImportReport, err error) {
	im := &importer{j: j, opts: cmp.Or(opts, &ImportOptions{})}
	if j.db.ReadOnly() && !im.opts.DryRun {
		return report, persist.ErrReadOnly
	}
	err = im.run(ctx, r)
	err = cmp.Or(err, im.wait(ctx), im.unheard)
	if closing := errors.Join(im.sorter.close(), im.rehearsal.scratch.Close()); err == nil {
		err = closing
	}
	return im.report, err
}

// importer reads one chunk of rows while the one before is being written.
type importer struct {
	j       *Journal
	opts    *ImportOptions
	report  ImportReport
	unheard error

	sorting bool
	sorter  rowSorter

	chunk, spare []request
	job          appendJob
	rehearsal    rehearsal
	writing      chan error // nil unless job is under way
}

func (im *importer) run(ctx context.Context, r io.Reader) error {
	im.job.imported, im.rehearsal.j = true, im.j
	err := readRows(r, im.opts, func(line int64, e *Entry, invalid error) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		// Rows with positions may come in any order, so none can be written until all are read.
		im.sorting = im.sorting || invalid == nil && e.Position > 0
		if im.sorting && invalid == nil {
			return im.sorter.add(line, e)
		}
		return im.add(ctx, request{given: *e, invalid: invalid, line: line})
	})
	if err != nil {
		return err
	}
	if err := im.sorter.drain(newRowDecoder(im.opts), func(r request) error { return im.add(ctx, r) }); err != nil {
		return err
	}
	return im.flush(ctx)
}

func (im *importer) add(ctx context.Context, r request) error {
	if r.invalid != nil {
		r.given = Entry{} // or it would keep a line of any length in memory
	}
	if len(im.chunk) == cap(im.chunk) {
		im.chunk = slices.Grow(im.chunk, min(7*len(im.chunk)+64, maxPackEntries-len(im.chunk)))
	}
	im.chunk = append(im.chunk, r)
	if len(im.chunk) < maxPackEntries {
		return nil
	}
	return im.flush(ctx)
}

// flush starts writing the chunk in hand, once the one before is written.
func (im *importer) flush(ctx context.Context) error {
	if err := im.wait(ctx); err != nil {
		return err
	}
	im.job.requests = im.job.requests[:0]
	for i := range im.chunk {
		im.job.requests = append(im.job.requests, &im.chunk[i])
	}
	im.chunk, im.spare = im.spare[:0], im.chunk
	write, done := im.j.append, make(chan error, 1)
	if im.opts.DryRun {
		write = im.rehearsal.append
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
	for _, r := range im.job.requests {
		switch cause := cmp.Or(r.invalid, r.refused); {
		case cause != nil:
			im.report.Refused++
			if im.opts.OnRefused != nil {
				im.opts.OnRefused(&RowError{r.line, cause})
			}
		case r.isNew:
			im.report.New++
		default:
			im.report.Duplicate++
		}
	}
	if !im.opts.DryRun {
		im.unheard = cmp.Or(im.unheard, im.j.announce(ctx, im.job.requests))
	}
	return nil
}
