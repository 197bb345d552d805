package segment

import (
	"bytes"
	"errors"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
)

// lineWalker reads and fully checks the lines of one stored file.
type lineWalker struct {
	path  func() string
	lines int   // passed so far
	last  int64 // the position of the latest entry
	dense bool  // whether each position must follow the one before
}

// walk calls fn with each entry in data, its line with any blank ones before it, and the offset at which that ends.
func (w *lineWalker) walk(data []byte, fn func(e *entry.Entry, line []byte, end int)) error {
	var e entry.Entry
	start, end := 0, 0
	for line := range bytes.Lines(data) {
		w.lines++
		end += len(line)
		if len(bytes.Trim(line, " \t\r\n")) == 0 {
			continue
		}
		if err := w.parse(string(line), &e); err != nil {
			if part, ok := errors.AsType[*entry.ActivityError](err); ok {
				return &DamageError{w.path(), w.lines, part.Part, part.Reason}
			}
			return &DamageError{File: w.path(), Line: w.lines, Reason: err.Error()}
		}
		w.last = e.Position
		fn(&e, data[start:end], end)
		start = end
	}
	return nil
}

func (w *lineWalker) parse(line string, e *entry.Entry) error {
	if err := entry.ParseLine(line, e); err != nil {
		return err
	}
	if err := entry.Validate(e); err != nil {
		return err
	}
	if e.Position <= w.last || w.dense && e.Position != w.last+1 {
		return entry.Invalid(entry.FieldPosition, "%d cannot follow %d", e.Position, w.last)
	}
	return nil
}
