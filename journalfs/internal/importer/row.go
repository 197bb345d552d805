package importer

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding"

	"github.com/fsjournal/fsjournal/internal/moment"
	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
)

// column is a field's place in an export.
type column int

const (
	colPosition column = iota
	colKind
	colKey
	colMember
	colVerb
	colObject
	colQuantity
	colContext
	colOccurredAt
	colRecordedAt
	numColumns
	colSkipped column = -1
)

// rowValues is a row's values as text, empty where there is none. The fields come first, and then the columns that
// a mapping names.
type rowValues []string

// detach copies the values that an entry keeps, so that they do not hold the whole line in memory.
func (row rowValues) detach() {
	kept := row[colKey : colContext+1]
	joined := strings.Join(kept, "")
	for i, text := range kept {
		kept[i], joined = joined[:len(text)], joined[len(text):]
	}
}

// foldName makes "Occurred At", "occurredAt" and "occurred_at" the same.
func foldName(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || r == '_' || r == '-' {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

func knownColumn(name string) (column, bool) {
	name = foldName(name)
	if name == "key" {
		return colKey, true
	}
	i := slices.IndexFunc(entry.FieldNames[:], func(known string) bool { return foldName(known) == name })
	return column(i), i >= 0
}

// rowDecoder turns rows of any format into entries.
type rowDecoder struct {
	order       moment.Order
	zone        *time.Location // or nil
	backslashes Backslashes
	encoding    encoding.Encoding // nil for UTF-8
	isExport    bool              // the file is CSV with the columns that only an export has
	mapping     mapping
	row         rowValues
	skipped     []string          // folded
	columns     map[string]column // by the spellings met so far
	// What the last JSON line had in each place.
	layoutHint [numColumns]struct {
		name   string
		column column
	}
	contexts contextCache
}

// How many spellings and contexts a rowDecoder remembers.
const maxRemembered = 1024

func newRowDecoder(opts *Options) (*rowDecoder, error) {
	m, err := newMapping(opts.Map)
	d := &rowDecoder{
		order: moment.Order(opts.DateOrder), zone: opts.Zone, backslashes: opts.Backslashes, encoding: opts.Encoding,
		mapping: m, row: make(rowValues, int(numColumns)+len(m.columns)), columns: map[string]column{}, contexts: contextCache{},
	}
	for _, name := range opts.SkipColumns {
		d.skipped = append(d.skipped, foldName(name))
	}
	return d, err
}

// emptyRow returns a row that is good until the next call.
func (d *rowDecoder) emptyRow() rowValues {
	clear(d.row)
	return d.row
}

func (d *rowDecoder) column(name string) (column, error) {
	col, ok := d.columns[name]
	if ok {
		return col, nil
	}
	col, ok = knownColumn(name)
	switch {
	case slices.Contains(d.skipped, foldName(name)), !ok && !d.mapping.isEmpty(), ok && d.mapping.sets(col):
		col = colSkipped
	case !ok:
		return col, fmt.Errorf("%w %.70q; the columns are %s", ErrUnknownColumn, name, strings.Join(entry.FieldNames[:], ", "))
	}
	if len(d.columns) < maxRemembered && len(name) <= entry.MaxName {
		d.columns[strings.Clone(name)] = col
	}
	return col, nil
}

// decode fills and checks an entry. Its Position and RecordedAt may stay zero. A note is not checked.
func (d *rowDecoder) decode(row rowValues, e *entry.Entry) error {
	if kind := entry.Kind(strings.ToLower(row[colKind])); entry.IsNote(kind) {
		*e = entry.Entry{Activity: entry.Activity{Key: row[colKey]}, Kind: kind}
		if d.mapping.sets(colKey) {
			return errMappedNote
		}
		return nil
	}
	if d.encoding != nil {
		if i := slices.IndexFunc(row, func(text string) bool { return strings.ContainsRune(text, utf8.RuneError) }); i >= 0 {
			return alsoError{fmt.Errorf("%.60q is not valid in the encoding that was given", row[i]), ErrEncoding}
		}
	}
	err := d.mapping.setFields(row)
	if err == nil {
		err = d.decodeFields(row, e)
	}
	if err != nil && slices.ContainsFunc(row, func(text string) bool { return !utf8.ValidString(text) }) {
		return alsoError{err, ErrEncoding}
	}
	return err
}

var errMappedNote = errors.New("the row holds an export's digests, which do not apply to keys that a map has changed")

func (d *rowDecoder) decodeFields(row rowValues, e *entry.Entry) (err error) {
	row.detach()
	*e = entry.Entry{Activity: entry.Activity{Key: row[colKey], Member: row[colMember], Verb: row[colVerb], Quantity: 1}}
	if e.Kind, err = parseKind(row[colKind]); err != nil {
		return err
	}
	if !isNull(row[colObject]) {
		e.Object = row[colObject]
	}
	if !isNull(row[colPosition]) {
		e.Position, err = parseInt(entry.FieldPosition, row[colPosition])
		if err == nil {
			err = entry.ValidatePosition(e.Position)
		}
	}
	if err == nil && !isNull(row[colQuantity]) {
		e.Quantity, err = parseInt(entry.FieldQuantity, row[colQuantity])
	}
	if err == nil {
		err = entry.ValidateActivity(&e.Activity)
	}
	if err == nil {
		e.Context, err = d.contexts.parse(row[colContext])
	}
	if err == nil {
		e.Context, err = d.mapping.withValues(e.Context, row)
	}
	if err == nil {
		e.OccurredAt, err = d.time(entry.FieldOccurredAt, row[colOccurredAt])
	}
	if err == nil && !isNull(row[colRecordedAt]) {
		e.RecordedAt, err = d.time(entry.FieldRecordedAt, row[colRecordedAt])
	}
	return err
}

// isNull recognizes the ways that dumps spell a missing value. None is a valid value of an optional column.
func isNull(text string) bool {
	return text == "" || text == `\N` || len(text) == len("null") && strings.EqualFold(text, "null")
}

func parseKind(text string) (entry.Kind, error) {
	switch {
	case isNull(text) || strings.EqualFold(text, string(entry.Recorded)):
		return entry.Recorded, nil
	case strings.EqualFold(text, string(entry.Cancelled)) || strings.EqualFold(text, "canceled"):
		return entry.Cancelled, nil
	}
	return "", entry.Invalid(entry.FieldKind, "%.40q is neither %s nor %s", text, entry.Recorded, entry.Cancelled)
}

// contextCache holds contexts by their text. They repeat, and entries share them until they leave the package.
type contextCache map[string]entry.Context

func (cache contextCache) parse(text string) (entry.Context, error) {
	c, ok := cache[text]
	if ok || isNull(text) || text == "[]" {
		return c, nil
	}
	c, err := entry.ParseContext(text)
	if err == nil {
		err = entry.ValidateContext(c)
	}
	if err == nil && len(cache) < maxRemembered && len(text) <= entry.MaxLineBytes {
		cache[text] = c
	}
	return c, err
}

func (d *rowDecoder) time(part, text string) (time.Time, error) {
	if isNull(text) {
		return time.Time{}, entry.Invalid(part, "missing")
	}
	t, err := moment.Parse(text, d.order)
	if errors.Is(err, moment.ErrNeedsOrder) {
		return t, alsoError{entry.Invalid(part, "%v", err), moment.ErrNeedsOrder}
	}
	if err != nil {
		return t, entry.Invalid(part, "%v", err)
	}
	if d.zone != nil && moment.IsLocal(text) {
		t = moment.InZone(t, d.zone).UTC()
	}
	return t, entry.ValidateTime(part, t)
}

// alsoError makes an error match another as well.
type alsoError struct {
	error
	also error
}

func (e alsoError) Unwrap() []error { return []error{e.error, e.also} }

// rowFunc takes a row of an import, or what is wrong with it. An error ends the import.
type rowFunc func(line int64, e *entry.Entry, invalid error) error
