package entry

import (
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/fsjournal/fsjournal/journalfs/internal/flatjson"
)

// AppendLine appends an entry as one line of JSON.
func AppendLine(dst []byte, e *Entry) []byte {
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
	dst = AppendContext(append(dst, `,"context":`...), e.Context)
	dst = e.OccurredAt.AppendFormat(append(dst, `,"occurred_at":"`...), time.RFC3339)
	dst = e.RecordedAt.AppendFormat(append(dst, `","recorded_at":"`...), time.RFC3339)
	return append(dst, "\"}\n"...)
}

// MinLineSize returns about how many bytes [AppendLine] writes, and never more.
func MinLineSize(e *Entry) int {
	const fixed = len(`{"position":1,"kind":"recorded","idempotency_key":"","member":"","verb":"","object":"","quantity":1,"context":{,` +
		`"occurred_at":"2006-01-02T15:04:05Z","recorded_at":"2006-01-02T15:04:05Z"}` + "\n")
	size := fixed + len(e.Key) + len(e.Member) + len(e.Verb) + len(e.Object)
	for name, value := range e.Context {
		text, _ := value.(string)
		size += len(`"":1,`) + len(name) + len(text)
	}
	return size
}

// ParseLine reads a stored line into e. It checks only the syntax; see [Validate].
func ParseLine(line string, e *Entry) error {
	if parseAsWritten(line, e) {
		return nil
	}
	return parseAnyLine(line, e)
}

func parseAnyLine(line string, e *Entry) error {
	*e = Entry{}
	s := flatjson.Scan(line)
	for i := 0; s.NextLikely(FieldNames[min(i, len(FieldNames)-1)]); i++ {
		if err := setField(e, s.Name, s.Value); err != nil {
			return err
		}
	}
	return SyntaxError(&s)
}

// SyntaxError returns a scanner's error, with the field's name if that is known.
func SyntaxError(s *flatjson.Scanner) error {
	if s.Err() == nil || len(s.Name) > MaxName || !isWord(s.Name, "") {
		return s.Err()
	}
	return Invalid(s.Name, "%v", s.Err())
}

func setField(e *Entry, name string, v flatjson.Value) (err error) {
	switch name {
	case FieldPosition:
		e.Position, err = storedInt(name, v)
	case FieldKind:
		e.Kind = Kind(v.Text)
	case FieldKey:
		e.Key, err = storedText(name, v)
	case FieldMember:
		e.Member, err = storedText(name, v)
	case FieldVerb:
		e.Verb, err = storedText(name, v)
	case FieldObject:
		e.Object, err = storedText(name, v)
	case FieldQuantity:
		e.Quantity, err = storedInt(name, v)
	case FieldContext:
		if v.Type != flatjson.Null {
			e.Context, err = ParseContext(v.Text)
		}
	case FieldOccurredAt:
		e.OccurredAt, err = storedTime(name, v)
	case FieldRecordedAt:
		e.RecordedAt, err = storedTime(name, v)
	default:
		err = Invalid(strconv.Quote(name[:min(len(name), MaxName)]), "not a field of an entry")
	}
	return err
}

func storedText(name string, v flatjson.Value) (string, error) {
	if v.Type != flatjson.String && v.Type != flatjson.Null {
		return "", Invalid(name, "%.40q is not a string", v.Text)
	}
	return v.Text, nil
}

func storedInt(name string, v flatjson.Value) (int64, error) {
	n, err := strconv.ParseInt(v.Text, 10, 64)
	if err != nil {
		return 0, Invalid(name, "%.40q is not a whole number", v.Text)
	}
	return n, nil
}

func storedTime(name string, v flatjson.Value) (time.Time, error) {
	t, err := time.Parse(time.RFC3339, v.Text)
	if err != nil {
		return t, Invalid(name, "%.40q is not a time in RFC 3339", v.Text)
	}
	return ToSecond(t), nil
}

// FieldNames lists the fields in the order they are written.
var FieldNames = [...]string{
	FieldPosition, FieldKind, FieldKey, FieldMember, FieldVerb,
	FieldObject, FieldQuantity, FieldContext, FieldOccurredAt, FieldRecordedAt,
}

// Checksum hashes an entry as [AppendLine] writes it, so a file's spacing and line endings do not affect it.
func Checksum(e *Entry) uint64 {
	var buf [512]byte
	return xxhash.Sum64(AppendLine(buf[:0], e))
}
