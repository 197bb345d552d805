package importer

import (
	"regexp"
	"strings"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/flatjson"
	"github.com/fsjournal/fsjournal/journalfs/internal/table"
)

// jsonDocument matches the start of an array of objects, or of an object that goes on in the next line.
var jsonDocument = regexp.MustCompile(`^\s*(?:\[\s*\{|\{[^\r\n]*[\r\n]\s*")`)

// trimArray removes the brackets and commas of a JSON array that has one object per line.
func trimArray(line string) string {
	line = strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(line), "["))
	return strings.TrimSuffix(strings.TrimSuffix(line, ","), "]")
}

// readJSON reads the objects that next gives.
func readJSON(in *table.Reader, next func() (table.Line, bool), d *rowDecoder, fn rowFunc) error {
	var e entry.Entry
	for {
		line, ok := next()
		if !ok {
			break
		}
		invalid := line.Fault
		if invalid == nil {
			text := trimArray(line.Text)
			if text == "" {
				continue
			}
			invalid = d.decodeJSON(text, &e)
		}
		if err := fn(line.Number, &e, invalid); err != nil {
			return err
		}
	}
	if err := in.Err(); err != nil {
		return err
	}
	return d.mapping.checkAllMet()
}

// columnAt is column with a cache by place, since most files keep their fields in one order.
func (d *rowDecoder) columnAt(i int, name string) (column, error) {
	if hint := d.layoutHint[i]; name != "" && hint.name == name {
		return hint.column, nil
	}
	col, err := d.column(name)
	if err == nil && col != colSkipped {
		d.layoutHint[i].name, d.layoutHint[i].column = name, col
	}
	return col, err
}

func (d *rowDecoder) decodeJSON(text string, e *entry.Entry) error {
	row := d.emptyRow()
	var seen [numColumns]bool
	s := flatjson.Scan(text)
	for i := 0; s.NextLikely(d.layoutHint[i].name); i = min(i+1, len(d.layoutHint)-1) {
		if err := d.mapping.takeJSON(row, "", s.Name, s.Value); err != nil {
			return err
		}
		col, err := d.columnAt(i, s.Name)
		switch {
		case err != nil:
			return err
		case col == colSkipped:
			continue
		case seen[col]:
			return entry.Invalid(entry.FieldNames[col], "given twice")
		case col != colContext && s.Value.Type > flatjson.Number:
			return entry.Invalid(entry.FieldNames[col], "%.40q is neither text nor a number", s.Value.Text)
		}
		row[col], seen[col] = s.Value.Text, true
	}
	if err := entry.SyntaxError(&s); err != nil {
		return err
	}
	d.mapping.anyObject = true
	return d.decode(row, e)
}
