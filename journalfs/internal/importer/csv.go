package importer

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/table"
)

func readCSV(in *table.Reader, d *rowDecoder, preamble []table.Line, header table.Line, separator byte, fn rowFunc) error {
	layout, err := d.layout(table.Split(header.Text, separator), separator)
	if err != nil {
		return fmt.Errorf("line %d: %w", header.Number, err)
	}
	d.isExport = layout.dump && layout.places[colRecordedAt] >= 0
	var e entry.Entry
	for _, line := range preamble { // skip titles, but refuse lines that may be data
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
		if invalid != nil && row.Fault == nil {
			switch next, err := d.laterLayout(layout, row.Cells); {
			case err != nil:
				return fmt.Errorf("line %d: %w", row.Line, err)
			case next != nil:
				layout = next
				continue
			}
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

func (l *csvLayout) decode(d *rowDecoder, cells []table.Cell, e *entry.Entry) error {
	if len(cells) < l.width {
		return fmt.Errorf("it has %d cells where the header has %d", len(cells), l.width)
	}
	for i, cell := range cells {
		ignored := i < len(l.names) && (l.names[i] != "" || slices.Contains(d.skipped, "") || !d.mapping.isEmpty())
		if !ignored && strings.TrimSpace(cell.Text) != "" {
			return fmt.Errorf("cell %d, %.40q, is in no named column", i+1, cell.Text)
		}
	}
	for i, place := range l.places {
		if place >= 0 {
			l.cells[i] = cells[place]
		}
	}
	return l.decodeCells(d, l.cells, e)
}
