package table

import (
	"cmp"
	"errors"
	"strings"
)

var (
	errOpenQuote  = errors.New("a quote is never closed")
	errAfterQuote = errors.New("text follows a closing quote")
)

// Cell is one value of a row.
type Cell struct {
	Text   string // exactly as written, less any quoting
	Quoted bool
}

// Row is one record of a delimited file. Cells is good until the next call.
type Row struct {
	Line  int64 // where it starts
	Cells []Cell
	Fault error
}

// Next reads the next row, or returns false at the end or after a failure.
// A row with bad quoting costs its first line only, so that a stray quote
// cannot swallow the rows after it.
func (row *Row) Next(r *Reader, separator byte) bool {
	line, ok := r.Line()
	if !ok {
		return false
	}
	s := splitter{separator: separator, line: line, rest: line.Text, more: r}
	row.Line, row.Cells, row.Fault = line.Number, row.Cells[:0], line.Fault
	if row.Fault == nil {
		row.Cells, row.Fault = s.split(row.Cells)
	}
	if s.size > MaxLine {
		row.Fault = errOpenQuote
	}
	if row.Fault != nil {
		row.Fault = cmp.Or(s.known, row.Fault)
		s.giveBack(row.Fault)
	}
	return true
}

// giveBack returns a failed row's later lines to the reader. Each began inside
// quotes, so any other row that enters one of them inside quotes would also fail.
// Remembering that keeps a file full of stray quotes from taking quadratic time.
func (s *splitter) giveBack(fault error) {
	s.more.Unread(s.taken...)
	rest := s.size
	for _, line := range s.taken {
		if s.size > MaxLine && rest <= MaxLine {
			break // a row that starts here may be short enough
		}
		s.more.failsThrough, s.more.fault = line.Number, fault
		rest -= len(line.Text) + len(line.Ending)
	}
}

// Split returns the cells of a single line, or nil if its quoting is bad.
func Split(text string, separator byte) []Cell {
	s := splitter{separator: separator, rest: text}
	cells, err := s.split(nil)
	if err != nil {
		return nil
	}
	return cells
}

type splitter struct {
	separator byte
	line      Line
	rest      string  // of line
	more      *Reader // where a quoted cell may go on, or nil
	taken     []Line  // from more
	size      int     // of taken
	known     error   // the fault that an earlier row met further on
}

func (s *splitter) split(cells []Cell) ([]Cell, error) {
	for {
		var cell Cell
		if after, ok := strings.CutPrefix(strings.TrimLeft(s.rest, " "), `"`); ok {
			s.rest = after
			text, err := s.quoted()
			if err != nil {
				return cells, err
			}
			cell = Cell{text, true}
		} else {
			end := strings.IndexByte(s.rest, s.separator)
			if end < 0 {
				end = len(s.rest)
			}
			cell.Text, s.rest = s.rest[:end], s.rest[end:]
		}
		cells = append(cells, cell)
		if s.rest == "" {
			return cells, nil
		}
		if s.rest[0] != s.separator {
			return cells, errAfterQuote
		}
		s.rest = s.rest[1:]
	}
}

// quoted reads a cell whose opening quote has been consumed.
func (s *splitter) quoted() (string, error) {
	var text strings.Builder
	for {
		before, after, found := strings.Cut(s.rest, `"`)
		switch {
		case !found:
			text.WriteString(before)
			text.WriteString(s.line.Ending)
			if !s.nextLine() {
				return "", errOpenQuote
			}
		case strings.HasPrefix(after, `"`):
			text.WriteString(s.rest[:len(before)+1])
			s.rest = after[1:]
		default:
			s.rest = strings.TrimLeft(after, " ")
			if text.Len() == 0 {
				return before, nil
			}
			text.WriteString(before)
			return text.String(), nil
		}
	}
}

func (s *splitter) nextLine() bool {
	// Reading on past the limit shows how many of the next rows are too long as well.
	if s.more == nil || s.size > 2*MaxLine {
		return false
	}
	if s.line.Number < s.more.failsThrough {
		s.known = s.more.fault
		return false
	}
	line, ok := s.more.Line()
	if !ok {
		return false
	}
	s.line, s.rest, s.taken = line, line.Text, append(s.taken, line)
	s.size += len(line.Text) + len(line.Ending)
	return line.Fault == nil
}
