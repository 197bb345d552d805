package journalfs

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fsjournal/fsjournal/journalfs/internal/table"
)

var requiredColumns = []column{colKey, colMember, colVerb, colOccurredAt}

// headerSeparator reports whether a line names columns, and what sets them apart.
func headerSeparator(line string) (separator byte, ok bool) {
	best := 1 // a title may well hold one such word
	for _, candidate := range []byte(",;\t|") {
		var known [numColumns]bool
		count := 0
		for _, cell := range table.Split(line[:min(len(line), maxLineBytes)], candidate) {
			if col, ok := knownColumn(cell.Text); ok && !known[col] {
				known[col] = true
				count++
			}
		}
		if count > best {
			best, separator, ok = count, candidate, true
		}
	}
	return separator, ok
}

// csvLayout is what a header says about the rows below it.
type csvLayout struct {
	separator byte
	names     []string
	columns   []column
	width     int  // cells up to the last one that is used
	dump      bool // it has positions, so a program wrote it
}

func readCSV(in *table.Reader, d *rowDecoder, preamble []table.Line, header table.Line, separator byte, fn rowFunc) error {
	layout, err := d.layout(table.Split(header.Text, separator), separator)
	if err != nil {
		return fmt.Errorf("line %d: %w", header.Number, err)
	}
	var e Entry
	for _, line := range preamble { // a title is passed over, but not what may be data
		if line.Fault != nil || filled(table.Split(line.Text, separator)) >= len(requiredColumns) {
			if err := fn(line.Number, &e, errors.New("it comes before the header")); err != nil {
				return err
			}
		}
	}
	var row table.Row
	for row.Next(in, separator) {
		invalid := row.Fault
		if invalid == nil {
			if filled(row.Cells) == 0 || layout.isHeader(row.Cells) {
				continue
			}
			invalid = layout.decode(d, row.Cells, &e)
		}
		if err := fn(row.Line, &e, invalid); err != nil {
			return err
		}
	}
	return in.Err()
}

func filled(cells []table.Cell) (n int) {
	for _, cell := range cells {
		if strings.TrimSpace(cell.Text) != "" {
			n++
		}
	}
	return n
}

func (d *rowDecoder) layout(header []table.Cell, separator byte) (*csvLayout, error) {
	l := &csvLayout{separator: separator}
	for i, cell := range header {
		name, col := strings.TrimSpace(cell.Text), colSkipped
		if name != "" {
			var err error
			if col, err = d.column(name); err != nil {
				return nil, err
			}
		}
		if col != colSkipped {
			if slices.Contains(l.columns, col) {
				return nil, fmt.Errorf("the column %s appears twice", columnNames[col])
			}
			l.width = i + 1
		}
		l.names, l.columns = append(l.names, name), append(l.columns, col)
	}
	for _, col := range requiredColumns {
		if !slices.Contains(l.columns, col) {
			return nil, fmt.Errorf("the header has no column %s", columnNames[col])
		}
	}
	l.dump = slices.Contains(l.columns, colPosition)
	return l, nil
}

// isHeader finds the header again, where files were joined.
func (l *csvLayout) isHeader(cells []table.Cell) bool {
	return slices.EqualFunc(cells, l.names, func(c table.Cell, name string) bool { return strings.TrimSpace(c.Text) == name })
}

func (l *csvLayout) decode(d *rowDecoder, cells []table.Cell, e *Entry) error {
	if len(cells) < l.width {
		return fmt.Errorf("it has %d cells where the header has %d", len(cells), l.width)
	}
	var byColumn [numColumns]table.Cell
	size := 0
	for i, cell := range cells {
		size += len(cell.Text) + 1
		switch {
		case i < len(l.columns) && l.columns[i] != colSkipped:
			byColumn[l.columns[i]] = cell
		case i < len(l.names) && (l.names[i] != "" || slices.Contains(d.skipped, "")):
		case strings.TrimSpace(cell.Text) != "":
			return fmt.Errorf("cell %d, %.40q, is in no named column", i+1, cell.Text)
		}
	}
	return l.decodeCells(d, &byColumn, size > maxLineBytes, e)
}

// values undoes what the file's writer did to the text of each cell.
func (l *csvLayout) values(cells *[numColumns]table.Cell, reading Backslashes) (row importRow) {
	// An identifier may end in a space. In a dump it does, unless the row shows
	// padding where none can belong. In anything else it is taken for padding.
	exact := l.dump && cells[colVerb].Text == strings.TrimSpace(cells[colVerb].Text)
	for col, cell := range cells {
		text := cell.Text
		if isReference := column(col) == colMember || column(col) == colObject; !isReference || !cell.Quoted && !exact {
			text = strings.TrimSpace(text)
		}
		switch {
		case cell.Quoted:
		case text == nullCell:
			text = ""
		case reading == EscapedBackslashes:
			text = postgresEscapes.Replace(text)
		}
		row[col] = text
	}
	if key, guarded := strings.CutPrefix(row[colKey], "'"); guarded && readsAsFormula(key) {
		row[colKey] = key
	}
	return row
}
