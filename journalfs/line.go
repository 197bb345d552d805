package journalfs

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/journalfs/internal/flatjson"
)

// The names of an entry's fields, on disk and in imports and exports.
const (
	fieldPosition   = "position"
	fieldKind       = "kind"
	fieldKey        = "idempotency_key"
	fieldMember     = "member"
	fieldVerb       = "verb"
	fieldObject     = "object"
	fieldQuantity   = "quantity"
	fieldContext    = "context"
	fieldOccurredAt = "occurred_at"
	fieldRecordedAt = "recorded_at"
)

// appendLine appends an entry as one line of JSON.
func appendLine(dst []byte, e *Entry) []byte {
	dst = strconv.AppendInt(append(dst, `{"position":`...), e.Position, 10)
	dst = flatjson.AppendString(append(dst, `,"kind":`...), string(e.Kind))
	dst = flatjson.AppendString(append(dst, `,"idempotency_key":`...), e.Key)
	dst = flatjson.AppendString(append(dst, `,"member":`...), e.Member)
	dst = flatjson.AppendString(append(dst, `,"verb":`...), e.Verb)
	if e.Object == "" {
		dst = append(dst, `,"object":null`...)
	} else {
		dst = flatjson.AppendString(append(dst, `,"object":`...), e.Object)
	}
	dst = strconv.AppendInt(append(dst, `,"quantity":`...), e.Quantity, 10)
	dst = appendContext(append(dst, `,"context":`...), e.Context)
	dst = e.OccurredAt.AppendFormat(append(dst, `,"occurred_at":"`...), time.RFC3339)
	dst = e.RecordedAt.AppendFormat(append(dst, `","recorded_at":"`...), time.RFC3339)
	return append(dst, "\"}\n"...)
}

// appendContext appends a valid context as a JSON object, in order of name.
func appendContext(dst []byte, c Context) []byte {
	names := make([]string, 0, maxContextValues)
	for name := range c {
		names = append(names, name)
	}
	slices.Sort(names)
	dst = append(dst, '{')
	for i, name := range names {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(flatjson.AppendString(dst, name), ':')
		switch value := c[name].(type) {
		case int64:
			dst = strconv.AppendInt(dst, value, 10)
		case bool:
			dst = strconv.AppendBool(dst, value)
		case string:
			dst = flatjson.AppendString(dst, value)
		default:
			dst = append(dst, "null"...)
		}
	}
	return append(dst, '}')
}

// parseLine reads a stored line into e. It checks form only; see [Entry.validate].
func parseLine(line string, e *Entry) error {
	if parseAsWritten(line, e) {
		return nil
	}
	return parseAnyLine(line, e)
}

func parseAnyLine(line string, e *Entry) error {
	*e = Entry{}
	s := flatjson.Scan(line)
	for i := 0; s.NextLikely(columnNames[min(i, len(columnNames)-1)]); i++ {
		if err := e.setField(s.Name, s.Value); err != nil {
			return err
		}
	}
	return syntaxError(&s)
}

func syntaxError(s *flatjson.Scanner) error {
	if s.Err() == nil || len(s.Name) > maxName || !isWord(s.Name, "") {
		return s.Err()
	}
	return invalid(s.Name, "%v", s.Err())
}

func (e *Entry) setField(name string, v flatjson.Value) (err error) {
	switch name {
	case fieldPosition:
		e.Position, err = storedInt(name, v)
	case fieldKind:
		e.Kind = Kind(v.Text)
	case fieldKey:
		e.Key, err = storedText(name, v)
	case fieldMember:
		e.Member, err = storedText(name, v)
	case fieldVerb:
		e.Verb, err = storedText(name, v)
	case fieldObject:
		e.Object, err = storedText(name, v)
	case fieldQuantity:
		e.Quantity, err = storedInt(name, v)
	case fieldContext:
		if v.Type != flatjson.Null {
			e.Context, err = parseContext(v.Text)
		}
	case fieldOccurredAt:
		e.OccurredAt, err = storedTime(name, v)
	case fieldRecordedAt:
		e.RecordedAt, err = storedTime(name, v)
	default:
		err = invalid(strconv.Quote(name[:min(len(name), maxName)]), "not a field of an entry")
	}
	return err
}

func storedText(name string, v flatjson.Value) (string, error) {
	if v.Type != flatjson.String && v.Type != flatjson.Null {
		return "", invalid(name, "%.40q is not a string", v.Text)
	}
	return v.Text, nil
}

func storedInt(name string, v flatjson.Value) (int64, error) {
	n, err := strconv.ParseInt(v.Text, 10, 64)
	if err != nil {
		return 0, invalid(name, "%.40q is not a whole number", v.Text)
	}
	return n, nil
}

func storedTime(name string, v flatjson.Value) (time.Time, error) {
	t, err := time.Parse(time.RFC3339, v.Text)
	if err != nil {
		return t, invalid(name, "%.40q is not a time in RFC 3339", v.Text)
	}
	return toSecond(t), nil
}

// parseContext reads a JSON object. An empty one is a nil Context.
func parseContext(text string) (Context, error) {
	var c Context
	s := flatjson.Scan(text)
	for s.Next() {
		if c == nil {
			c = Context{}
		}
		before := len(c)
		switch s.Value.Type {
		case flatjson.String:
			c[s.Name] = s.Value.Text
		case flatjson.Bool:
			c[s.Name] = s.Value.Text == "true"
		default:
			n, err := strconv.ParseInt(strings.TrimSuffix(s.Value.Text, ".0"), 10, 64) // as data frames write them
			if err != nil {
				return nil, invalid(fieldContext, "%.70q must be a whole number of 64 bits, a boolean or a string", s.Name)
			}
			c[s.Name] = n
		}
		if len(c) == before {
			return nil, invalid(fieldContext, "%.70q is given twice", s.Name)
		}
	}
	if s.Err() != nil {
		return nil, invalid(fieldContext, "%v", s.Err())
	}
	return c, nil
}

// lineWalker reads and fully checks the lines of one stored file.
type lineWalker struct {
	path  string
	lines int   // passed so far
	last  int64 // the position of the latest entry
	dense bool  // whether each position must follow the one before
}

// walk calls fn with each entry in data, and the offset at which its line ends.
func (w *lineWalker) walk(data []byte, fn func(e *Entry, end int)) error {
	var e Entry
	end := 0
	for line := range bytes.Lines(data) {
		w.lines++
		end += len(line)
		if len(bytes.Trim(line, " \t\r\n")) == 0 {
			continue
		}
		if err := w.parse(string(line), &e); err != nil {
			return damagedLine(w.path, w.lines, err)
		}
		w.last = e.Position
		fn(&e, end)
	}
	return nil
}

func (w *lineWalker) parse(line string, e *Entry) error {
	if err := parseLine(line, e); err != nil {
		return err
	}
	if err := e.validate(); err != nil {
		return err
	}
	if e.Position <= w.last || w.dense && e.Position != w.last+1 {
		return invalid(fieldPosition, "%d cannot follow %d", e.Position, w.last)
	}
	return nil
}
