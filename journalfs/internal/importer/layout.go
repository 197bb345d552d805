package importer

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/table"
)

var requiredColumns = []column{colKey, colMember, colVerb, colOccurredAt}

// csvLayout is what a header says about the rows below it.
type csvLayout struct {
	separator byte
	names     []string
	columns   []column
	width     int  // cells up to the last one that is used
	dump      bool // it has positions, so a program wrote it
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
				return nil, fmt.Errorf("the column %s appears twice", entry.FieldNames[col])
			}
			l.width = i + 1
		}
		l.names, l.columns = append(l.names, name), append(l.columns, col)
	}
	for _, col := range requiredColumns {
		if !slices.Contains(l.columns, col) {
			return nil, fmt.Errorf("the header has no column %s", entry.FieldNames[col])
		}
	}
	l.dump = slices.Contains(l.columns, colPosition)
	return l, nil
}

// isHeader recognizes a repeated header, as in files that were concatenated.
func (l *csvLayout) isHeader(cells []table.Cell) bool {
	return slices.EqualFunc(cells, l.names, func(c table.Cell, name string) bool { return strings.TrimSpace(c.Text) == name })
}
