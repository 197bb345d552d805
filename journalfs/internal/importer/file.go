package importer

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/flatjson"
	"github.com/fsjournal/fsjournal/journalfs/internal/table"
)

// How many lines may come before a header or the first JSON object.
const maxPreamble = 50

// readRows calls fn for each row of a file, in whichever format that has.
func readRows(r io.Reader, opts *Options, fn rowFunc) error {
	in, decoder := table.NewReader(r), newRowDecoder(opts)
	var preamble []table.Line
	readable := false
	for len(preamble) < maxPreamble {
		line, ok := in.Line()
		if !ok {
			break
		}
		if line.Blank() {
			continue
		}
		text := trimArray(line.Text)
		if text == "{" {
			return fmt.Errorf("line %d: the JSON is spread over several lines; put each entry on one, as jq -c does", line.Number)
		}
		if strings.HasPrefix(text, "{") {
			in.Unread(append(preamble, line)...)
			return readJSONLines(in, decoder, fn)
		}
		if separator, ok := headerSeparator(line.Text); ok {
			return readCSV(in, decoder, preamble, line, separator, fn)
		}
		preamble, readable = append(preamble, line), readable || text != ""
	}
	if readable && in.Err() == nil {
		return errors.New("the file is neither JSON Lines nor CSV with a header such as idempotency_key,member,verb,occurred_at")
	}
	in.Unread(preamble...)
	return readJSONLines(in, decoder, fn)
}

// trimArray removes the brackets and commas of a JSON array that has one object per line.
func trimArray(line string) string {
	line = strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(line), "["))
	return strings.TrimSuffix(strings.TrimSuffix(line, ","), "]")
}

func readJSONLines(in *table.Reader, decoder *rowDecoder, fn rowFunc) error {
	var e entry.Entry
	for {
		line, ok := in.Line()
		if !ok {
			return in.Err()
		}
		invalid := line.Fault
		if invalid == nil {
			text := trimArray(line.Text)
			if text == "" {
				continue
			}
			invalid = decoder.decodeJSON(text, &e)
		}
		if err := fn(line.Number, &e, invalid); err != nil {
			return err
		}
	}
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
	var row rowValues
	var seen [numColumns]bool
	s := flatjson.Scan(text)
	for i := 0; s.NextLikely(d.layoutHint[i].name); i = min(i+1, len(d.layoutHint)-1) {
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
	if len(text) > entry.MaxLineBytes {
		row.detach()
	}
	return d.decode(&row, e)
}
