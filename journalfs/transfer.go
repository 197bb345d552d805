package journalfs

import (
	"cmp"
	"context"
	"io"
	"iter"
	"strings"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/importer"
)

// Format is a file format that [Export] writes and [Journal.Import] reads.
type Format int

// The formats.
const (
	JSONLines Format = iota
	CSV
)

// Export writes the entries that [Journal.Read] or [Journal.Follow] yields, and
// returns the first error of either side. It makes one Write per entry, so give
// it a buffered writer for speed. Importing the result gives the same entries.
//
// In CSV, a key that a spreadsheet would run as a formula gets a leading
// apostrophe, which Import removes. No other cell can start like one.
func Export(w io.Writer, entries iter.Seq2[Entry, error], format Format) error {
	encode := entry.AppendLine
	if format == CSV {
		encode = entry.AppendCSV
		if _, err := io.WriteString(w, strings.Join(entry.FieldNames[:], ",")+"\n"); err != nil {
			return err
		}
	}
	var line []byte
	var current Entry // outside the loop, so that it is allocated once
	for e, err := range entries {
		if err != nil {
			return err
		}
		current = e
		line = encode(line[:0], &current)
		if _, err := w.Write(line); err != nil {
			return err
		}
	}
	return nil
}

// ImportOptions configures [Journal.Import]. The zero value is the default.
//
//	DryRun      bool     // count what would happen, and write nothing to the store
//	SkipColumns []string // any other unknown column is an error, since it may be a misspelling
//	DateOrder   DateOrder
//	Backslashes Backslashes
//	OnRefused   func(*RowError) // if set, it is called for each refused row
type ImportOptions = importer.Options

// ImportReport counts an import's rows in the int64 fields New, Duplicate and Refused.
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
func (j *Journal) Import(ctx context.Context, r io.Reader, opts *ImportOptions) (ImportReport, error) {
	return importer.Run(ctx, j.writer, r, cmp.Or(opts, &ImportOptions{}), j.notify)
}
