package journalfs

import (
	"cmp"
	"context"
	"io"

	"github.com/fsjournal/fsjournal/journalfs/internal/importer"
	"github.com/fsjournal/fsjournal/journalfs/internal/writer"
)

// ImportOptions configures [Journal.Import]. The zero value is the default.
//
//	DryRun      bool              // count what would happen, and write nothing to the store
//	SkipColumns []string          // without a Map, any other unknown column is an error, since it may be a misspelling
//	SkipTrimmed bool              // take a trimmed journal's export although this one lacks the trimmed entries
//	DateOrder   DateOrder
//	Backslashes Backslashes
//	Map         map[string]string // templates, by the name of a field or as "context.NAME"
//	Zone        *time.Location    // of the times that name none; nil means UTC
//	Encoding    encoding.Encoding // from golang.org/x/text; nil means UTF-8, and a byte-order mark overrides it
//	OnRefused   func(*RowError)   // if set, it is called for each refused row
//
// A template is fixed text and columns in braces, as in "member": "customer:{Customer}". "{Total*100}" turns an
// amount into cents, and "{customer.id}" reaches into a JSON object. With a Map, a field that it does not set still
// comes from the column of its own name, and all other columns are ignored.
type ImportOptions = importer.Options

// ImportReport counts an import's rows in the int64 fields New, Duplicate and Refused. Its field Erased
// counts what the file's erasures changed in the journal.
type ImportReport = importer.Report

// DateOrder says how to read a date such as 01/02/2027. Without one, a date with two readings is refused.
type DateOrder = importer.DateOrder

// Backslashes says how to read a backslash in an unquoted cell. Without it, a row with two readings is refused.
type Backslashes = importer.Backslashes

// The values of [DateOrder] and [Backslashes].
const (
	DayFirst           = importer.DayFirst
	MonthFirst         = importer.MonthFirst
	LiteralBackslashes = importer.LiteralBackslashes // it stands for itself, as in CSV
	EscapedBackslashes = importer.EscapedBackslashes // it starts an escape of PostgreSQL's text format
)

// Import adds the entries in a file of JSON or CSV, perhaps compressed with gzip, telling which by its
// content. It honours each row's kind and recorded_at, and takes activities of
// any age. Rows with positions are added in that order, and an empty journal
// keeps the positions. The erasures in a file from [Journal.Export] apply here too.
//
// A bad row is counted and does not stop the rest. An error means that the file
// as a whole is unusable or that writing failed, and the report counts what was
// done by then. Importing a file again is always safe.
//
// Memory is bounded, but for 16 bytes for each trimmed entry of an export. A large file
// that has positions, is compressed or is mapped passes through the system's temporary folder, which a dry run uses too.
func (j *Journal) Import(ctx context.Context, r io.Reader, opts *ImportOptions) (ImportReport, error) {
	opts = cmp.Or(opts, &ImportOptions{})
	return importer.Run(ctx, j.destination(opts.DryRun), r, opts)
}

func (j *Journal) destination(dryRun bool) *writer.Destination {
	return &writer.Destination{Writer: j.writer, DryRun: dryRun, OnAppend: j.notify, OnMarks: j.eraseMarked}
}
