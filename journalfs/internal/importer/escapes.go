package importer

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/table"
)

var (
	postgresEscapes = strings.NewReplacer(`\\`, `\`, `\t`, "\t", `\n`, "\n", `\r`, "\r", `\b`, "\b", `\f`, "\f", `\v`, "\v")
	postgresText    = regexp.MustCompile(`^(?:[^\\]|\\[\\tnrbfv])*$`)
)

// nullCell is how PostgreSQL's text format writes a missing value.
const nullCell = `\N`

// decodeCells decodes a row whose backslashes may or may not be escapes.
func (l *csvLayout) decodeCells(d *rowDecoder, cells []table.Cell, e *entry.Entry) error {
	decode := func(reading Backslashes) error {
		row := l.values(d.emptyRow(), cells, reading)
		if err := unguardKey(row); err != nil {
			return err
		}
		return d.decode(row, e)
	}
	reading, doubtful := d.backslashes, ""
	if reading == 0 {
		reading, doubtful = l.backslashesIn(cells)
	}
	if reading != 0 {
		return decode(reading)
	}
	if decode(EscapedBackslashes) != nil {
		return decode(LiteralBackslashes)
	}
	if decode(LiteralBackslashes) != nil {
		return decode(EscapedBackslashes)
	}
	return fmt.Errorf("%.70s: %w", doubtful, ErrAmbiguousBackslash)
}

// backslashesIn returns how a row's backslashes must be read. If that is unclear, it returns 0 and the ambiguous
// cell.
func (l *csvLayout) backslashesIn(cells []table.Cell) (reading Backslashes, doubtful string) {
	if l.separator != '\t' && l.separator != '|' {
		return LiteralBackslashes, ""
	}
	hasNull, hasQuotes, onlyDoubled := false, false, true
	for _, cell := range cells {
		switch {
		case cell.Quoted:
			hasQuotes = true
		case !strings.Contains(cell.Text, `\`):
		case strings.TrimSpace(cell.Text) == nullCell:
			hasNull = true
		case !postgresText.MatchString(cell.Text):
			return LiteralBackslashes, ""
		default:
			doubtful = cell.Text
			onlyDoubled = onlyDoubled && !strings.Contains(strings.ReplaceAll(cell.Text, `\\`, ""), `\`)
		}
	}
	switch {
	case doubtful == "" || hasQuotes && !hasNull:
		return LiteralBackslashes, ""
	case hasNull || onlyDoubled && hasBareOffset(cells[colOccurredAt].Text):
		return EscapedBackslashes, ""
	}
	return 0, doubtful
}

// hasBareOffset recognizes a time as only PostgreSQL writes it, ending like +00.
func hasBareOffset(text string) bool {
	const shortest = len("2027-01-02 14:36:05+00")
	return len(text) >= shortest && strings.LastIndexAny(text, "+-") == len(text)-len("+00")
}

// values removes padding and escapes from a row's cells.
func (l *csvLayout) values(row rowValues, cells []table.Cell, reading Backslashes) rowValues {
	// An identifier may end in a space. Keep such spaces in a dump, unless its verb shows that
	// cells are padded. In any other file they are padding.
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
	return row
}

// unguardKey removes the apostrophe with which an export protects a key from spreadsheets.
func unguardKey(row rowValues) error {
	key, guarded := strings.CutPrefix(row[colKey], "'")
	if guarded && entry.SpreadsheetAlters(key) {
		row[colKey] = key
		return nil
	}
	return checkNotRounded(entry.FieldKey, row[colKey])
}
