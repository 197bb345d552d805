package importer

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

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

// rowValues is a row's values as text, empty where there is none.
type rowValues [numColumns]string

// detach copies the values, so that they do not keep a very long line in memory.
func (row *rowValues) detach() {
	for i := range row {
		row[i] = strings.Clone(row[i])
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
	backslashes Backslashes
	skipped     []string          // folded
	columns     map[string]column // by the spellings met so far
	// What the last JSON line had in each place.
	layoutHint [numColumns]struct {
		name   string
		column column
	}
	// Contexts repeat, and entries share them until they leave the package.
	contexts map[string]entry.Context
}

// How many spellings and contexts a rowDecoder remembers.
const maxRemembered = 1024

func newRowDecoder(opts *Options) *rowDecoder {
	d := &rowDecoder{order: moment.Order(opts.DateOrder), backslashes: opts.Backslashes, columns: map[string]column{}, contexts: map[string]entry.Context{}}
	for _, name := range opts.SkipColumns {
		d.skipped = append(d.skipped, foldName(name))
	}
	return d
}

func (d *rowDecoder) column(name string) (column, error) {
	col, ok := d.columns[name]
	if ok {
		return col, nil
	}
	if slices.Contains(d.skipped, foldName(name)) {
		col = colSkipped
	} else {
		col, ok = knownColumn(name)
		if !ok {
			return col, fmt.Errorf("%w %.70q; the columns are %s", ErrUnknownColumn, name, strings.Join(entry.FieldNames[:], ", "))
		}
	}
	if len(d.columns) < maxRemembered && len(name) <= entry.MaxName {
		d.columns[strings.Clone(name)] = col
	}
	return col, nil
}

// decode fills and checks an entry. Its Position and RecordedAt may stay zero. A note is not checked.
func (d *rowDecoder) decode(row *rowValues, e *entry.Entry) (err error) {
	*e = entry.Entry{Activity: entry.Activity{Key: row[colKey], Member: row[colMember], Verb: row[colVerb], Quantity: 1}}
	if kind := entry.Kind(strings.ToLower(row[colKind])); entry.IsNote(kind) {
		e.Kind = kind
		return nil
	}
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
		e.Context, err = d.context(row[colContext])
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

func (d *rowDecoder) context(text string) (entry.Context, error) {
	c, ok := d.contexts[text]
	if ok || isNull(text) || text == "[]" {
		return c, nil
	}
	c, err := entry.ParseContext(text)
	if err == nil {
		err = entry.ValidateContext(c)
	}
	if err == nil && len(d.contexts) < maxRemembered && len(text) <= entry.MaxLineBytes {
		d.contexts[text] = c
	}
	return c, err
}

func (d *rowDecoder) time(part, text string) (time.Time, error) {
	if isNull(text) {
		return time.Time{}, entry.Invalid(part, "missing")
	}
	t, err := moment.Parse(text, d.order)
	if errors.Is(err, moment.ErrNeedsOrder) {
		return t, ambiguousDate{entry.Invalid(part, "%v", err)}
	}
	if err != nil {
		return t, entry.Invalid(part, "%v", err)
	}
	return t, entry.ValidateTime(part, t)
}

// ambiguousDate makes an error match [moment.ErrNeedsOrder] as well.
type ambiguousDate struct{ error }

func (e ambiguousDate) Unwrap() []error { return []error{e.error, moment.ErrNeedsOrder} }

// rowFunc takes a row of an import, or what is wrong with it. An error ends the import.
type rowFunc func(line int64, e *entry.Entry, invalid error) error

var (
	groupedOrDecimal = regexp.MustCompile(`^[1-9]\d{0,2}[.,]\d{3}$`)
	wholeNumber      = regexp.MustCompile(`^(\d+|\d{1,3}(?:[ '’\x{a0}\x{202f}]\d{3})+)(?:[.,]0+)?$|^(\d{1,3}(?:,\d{3})+)(?:\.0+)?$|^(\d{1,3}(?:\.\d{3})+)(?:,0+)?$`)
	scientific       = regexp.MustCompile(`^(\d)(?:[.,](\d+))?[eE]\+?(\d\d?)$`)
	nonDigits        = regexp.MustCompile(`\D`)
)

// parseInt reads a whole number, even as spreadsheets format it: 42.00, 4.2E+01, 1,234,567.
func parseInt(part, text string) (int64, error) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n, nil
	}
	text = strings.TrimSpace(text)
	if groupedOrDecimal.MatchString(text) {
		return 0, entry.Invalid(part, "%q is ambiguous: its mark may set off thousands or decimals; write digits only", text)
	}
	if m := scientific.FindStringSubmatch(text); m != nil {
		places, _ := strconv.Atoi(m[3])
		if places > len(m[2]) {
			return 0, entry.Invalid(part, "%q may have been rounded; write all its digits", text)
		}
		if strings.Trim(m[2][places:], "0") == "" {
			text = m[1] + m[2][:places]
		}
	}
	if m := wholeNumber.FindStringSubmatch(text); m != nil {
		if n, err := strconv.ParseInt(nonDigits.ReplaceAllString(m[1]+m[2]+m[3], ""), 10, 64); err == nil {
			return n, nil
		}
	}
	return 0, entry.Invalid(part, "%.40q is not a whole number in plain digits", text)
}
