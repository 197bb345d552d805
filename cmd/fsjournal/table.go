package main

import (
	"strings"

	"github.com/rivo/uniseg"
)

// table prints rows: aligned under a header on a terminal, and into a pipe with
// tabs between cells and no header.
type table struct {
	app    *app
	header []string
	right  []bool
	widths []int
	rows   [][]string // not yet printed
}

// tableRows is how many rows are measured together, so that memory stays bounded.
const tableRows = 500

// table starts a table. A heading that starts with ">" has its column aligned to
// the right. The caller must flush it.
func (a *app) table(header ...string) *table {
	t := &table{app: a, right: make([]bool, len(header)), widths: make([]int, len(header))}
	for i, heading := range header {
		heading, t.right[i] = strings.CutPrefix(heading, ">")
		t.header = append(t.header, heading)
	}
	return t
}

func (t *table) row(cells ...string) {
	for i, cell := range cells {
		if t.app.terminal || strings.ContainsAny(cell, "\t\r\n") {
			cells[i] = escaped(cell)
		}
	}
	if !t.app.terminal {
		t.app.line(strings.Join(cells, "\t"))
		return
	}
	if t.header != nil {
		t.rows, t.header = append(t.rows, t.header), nil
	}
	t.rows = append(t.rows, cells)
	if len(t.rows) >= tableRows {
		t.flush()
	}
}

// flush prints the rows so far. More may follow.
func (t *table) flush() {
	for _, row := range t.rows {
		for i, cell := range row {
			t.widths[i] = max(t.widths[i], uniseg.StringWidth(cell))
		}
	}
	for _, row := range t.rows {
		for i, cell := range row {
			if padding := strings.Repeat(" ", t.widths[i]-uniseg.StringWidth(cell)); t.right[i] {
				row[i] = padding + cell
			} else {
				row[i] = cell + padding
			}
		}
		t.app.line(strings.TrimRight(strings.Join(row, "  "), " "))
	}
	t.rows = nil
}
