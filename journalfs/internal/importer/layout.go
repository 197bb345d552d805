package importer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/table"
)

var requiredColumns = []column{colKey, colMember, colVerb, colOccurredAt}

const separators = ",;\t|"

// headerSeparator reports whether a line is a header, and returns its separator.
func (d *rowDecoder) headerSeparator(line string) (separator byte, ok bool) {
	best := 1 // one column name is not enough, since a title may contain it
	if len(d.mapping.columns) == 1 && len(d.unmapped()) == 0 {
		best = 0
	}
	for _, candidate := range []byte(separators) {
		known := map[string]bool{}
		for _, cell := range table.Split(line[:min(len(line), entry.MaxLineBytes)], candidate) {
			if col, ok := knownColumn(cell.Text); ok {
				known[entry.FieldNames[col]] = true
			} else if name := foldName(cell.Text); slices.Contains(d.mapping.folded, name) {
				known[name] = true
			}
		}
		if len(known) > best {
			best, separator, ok = len(known), candidate, true
		}
	}
	return separator, ok
}

// unmapped returns the required fields that must be columns of the file.
func (d *rowDecoder) unmapped() []column {
	return slices.DeleteFunc(slices.Clone(requiredColumns), d.mapping.sets)
}

// noHeader says what is wrong with the line that looks most like a header.
func (d *rowDecoder) noHeader(lines []table.Line) error {
	var widest []table.Cell
	var number int64
	for _, line := range lines {
		for _, separator := range []byte(separators) {
			if cells := table.Split(line.Text, separator); len(cells) > max(1, len(widest)) {
				widest, number = cells, line.Number
			}
		}
	}
	if _, err := d.layout(widest, 0); widest != nil && err != nil {
		return fmt.Errorf("line %d: %w", number, err)
	}
	return errors.New("the file is neither JSON nor CSV with a header such as idempotency_key,member,verb,occurred_at")
}

// csvLayout is what a header says about the rows below it.
type csvLayout struct {
	separator byte
	names     []string
	places    []int        // the cell for each of a row's values, or -1
	cells     []table.Cell // a row's, in that order
	width     int          // cells up to the last one that is used
	dump      bool         // it has positions, so a program wrote it
}

func (d *rowDecoder) layout(header []table.Cell, separator byte) (*csvLayout, error) {
	l := &csvLayout{separator: separator, places: slices.Repeat([]int{-1}, len(d.row)), cells: make([]table.Cell, len(d.row))}
	var unknown error
	for i, cell := range header {
		name := strings.TrimSpace(cell.Text)
		l.names = append(l.names, name)
		if name == "" {
			continue
		}
		switch col, err := d.column(name); {
		case err != nil:
			unknown = cmp.Or(unknown, err)
		case col == colSkipped:
		case l.places[col] >= 0:
			return nil, fmt.Errorf("the column %s appears twice", entry.FieldNames[col])
		default:
			l.places[col] = i
		}
	}
	var missing []string
	for _, col := range d.unmapped() {
		if l.places[col] < 0 {
			missing = append(missing, entry.FieldNames[col])
		}
	}
	for i, name := range d.mapping.columns {
		place, err := findColumn(l.names, name)
		if err != nil {
			return nil, err
		}
		if place < 0 {
			missing = append(missing, fmt.Sprintf("%q", name))
		}
		l.places[int(numColumns)+i] = place
	}
	if len(missing) > 0 {
		return nil, l.lacks(missing)
	}
	l.width, l.dump = slices.Max(l.places)+1, l.places[colPosition] >= 0
	return l, unknown
}

// findColumn returns the place of a name, or -1. Case and spacing count only where they tell two columns apart.
func findColumn(names []string, wanted string) (int, error) {
	for _, spelling := range []func(string) string{strings.TrimSpace, foldName} {
		same := func(name string) bool { return spelling(name) == spelling(wanted) }
		if i := slices.IndexFunc(names, same); i >= 0 {
			if slices.ContainsFunc(names[i+1:], same) {
				return 0, fmt.Errorf("the column %q appears twice", wanted)
			}
			return i, nil
		}
	}
	return -1, nil
}

func (l *csvLayout) lacks(missing []string) error {
	names := strings.Join(l.names, ", ")
	err := fmt.Errorf("the header has %w %s; it has %.2000q", ErrMissingColumn, strings.Join(missing, ", "), names)
	if !utf8.ValidString(names) {
		return alsoError{err, ErrEncoding}
	}
	return err
}

// isHeader recognizes a repeated header, as in files that were concatenated.
func (l *csvLayout) isHeader(cells []table.Cell) bool {
	return slices.EqualFunc(cells, l.names, func(c table.Cell, name string) bool { return strings.TrimSpace(c.Text) == name })
}

// laterLayout returns nil unless a row is the header of another file, whose columns may be in another order.
func (d *rowDecoder) laterLayout(l *csvLayout, cells []table.Cell) (*csvLayout, error) {
	if !slices.ContainsFunc(cells, func(c table.Cell) bool { return c.Text != "" && slices.Contains(l.names, strings.TrimSpace(c.Text)) }) {
		return nil, nil
	}
	cells = slices.Clone(cells)
	cells[0].Text = strings.Trim(cells[0].Text, "\ufeff\"") // a byte-order mark hides the quotes after it
	next, err := d.layout(cells, l.separator)
	if next == nil {
		return nil, nil
	}
	return next, err
}
