package journalfs

import (
	"context"
	"io"
	"iter"
	"strings"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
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
// To move a journal, use [Journal.Export], which also writes its erasures.
//
// In CSV, a key that a spreadsheet would run as a formula, or rewrite as a number or a date, gets a leading
// apostrophe, which Import removes. No other cell can start like a formula.
func Export(w io.Writer, entries iter.Seq2[Entry, error], format Format) error {
	out, err := newRowWriter(w, format)
	if err != nil {
		return err
	}
	return out.entries(entries)
}

// Export is the function [Export] for the entries that match a filter, preceded by rows of digests. Those carry
// the journal's erasures, unless the filter names a member or an object. If the filter selects everything, they
// also carry its trimmed keys. An import therefore brings back neither.
func (j *Journal) Export(ctx context.Context, w io.Writer, f Filter, format Format) error {
	q, err := entry.Compile(f)
	if err != nil {
		return err
	}
	v, err := j.store.Current(ctx)
	if err != nil {
		return err
	}
	out, err := newRowWriter(w, format)
	if err != nil {
		return err
	}
	if f.Member == "" && f.Object == "" {
		if err := out.erasures(&v.Digests); err != nil {
			return err
		}
	}
	if v.Trimmed.Through > 0 && q.IsAll() && f.Limit == 0 {
		if err := v.TrimNotes(out.note); err != nil {
			return err
		}
	}
	return out.entries(entries(f, func(q *entry.Query, emit func(*Entry) error) error {
		if q.After == 0 { // A trim from here on is an error, and not a gap in the export.
			q.After, q.Whole = v.Trimmed.Through, true
		}
		return j.store.Scan(ctx, q, emit)
	}))
}

// rowWriter makes one Write for each row.
type rowWriter struct {
	io.Writer
	appendEntry func([]byte, *Entry) []byte
	appendNote  func([]byte, Kind, string) []byte
	row         []byte
}

// newRowWriter writes the format's header, if it has one.
func newRowWriter(w io.Writer, format Format) (*rowWriter, error) {
	if format != CSV {
		return &rowWriter{Writer: w, appendEntry: entry.AppendLine, appendNote: entry.AppendNote}, nil
	}
	_, err := io.WriteString(w, strings.Join(entry.FieldNames[:], ",")+"\n")
	return &rowWriter{Writer: w, appendEntry: entry.AppendCSV, appendNote: entry.AppendNoteCSV}, err
}

func (w *rowWriter) entries(entries iter.Seq2[Entry, error]) error {
	var current Entry // outside the loop, so that it is allocated once
	for e, err := range entries {
		if err != nil {
			return err
		}
		current = e
		w.row = w.appendEntry(w.row[:0], &current)
		if _, err := w.Write(w.row); err != nil {
			return err
		}
	}
	return nil
}

func (w *rowWriter) note(kind Kind, text string) error {
	w.row = w.appendNote(w.row[:0], kind, text)
	_, err := w.Write(w.row)
	return err
}

func (w *rowWriter) erasures(digests *segment.Digests) error {
	for mark := range digests.All() {
		if err := w.note(entry.ErasureNote, mark.Text("")); err != nil {
			return err
		}
	}
	return nil
}
