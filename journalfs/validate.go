package journalfs

import (
	"math"
	"reflect"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

const (
	maxText          = 255 // of a key or an identifier
	maxName          = 64
	maxVerb          = 128
	maxQuantity      = 1_000_000_000
	maxContextValues = 16
	maxContextString = 100
	maxPosition      = 1 << 53      // the last that every JSON reader keeps exact
	maxUnix          = 253402300799 // the last second of 9999
)

// validate checks every part but the moment.
func (a *Activity) validate() error {
	if err := validateKey(a.Key); err != nil {
		return err
	}
	if err := validateReference(fieldMember, a.Member); err != nil {
		return err
	}
	if !isVerb(a.Verb) {
		return invalid(fieldVerb, "%.140q must be words of a-z, 0-9 and _, each starting with a letter, joined by dots, in at most %d bytes", a.Verb, maxVerb)
	}
	if a.Object != "" {
		if err := validateReference(fieldObject, a.Object); err != nil {
			return err
		}
	}
	if a.Quantity < 1 || a.Quantity > maxQuantity {
		return invalid(fieldQuantity, "%d is not from 1 to %d", a.Quantity, maxQuantity)
	}
	return a.Context.validate()
}

// validate checks an entry as it must be on disk.
func (e *Entry) validate() error {
	if err := validatePosition(e.Position); err != nil {
		return err
	}
	if e.Kind != Recorded && e.Kind != Cancelled {
		return invalid(fieldKind, "%.40q is neither %s nor %s", e.Kind, Recorded, Cancelled)
	}
	if err := e.Activity.validate(); err != nil {
		return err
	}
	if err := validateTime(fieldOccurredAt, e.OccurredAt); err != nil {
		return err
	}
	return validateTime(fieldRecordedAt, e.RecordedAt)
}

func validatePosition(position int64) error {
	if position < 1 || position > maxPosition {
		return invalid(fieldPosition, "%d is not from 1 to %d", position, int64(maxPosition))
	}
	return nil
}

func validateTime(part string, t time.Time) error {
	if t.IsZero() {
		return invalid(part, "missing")
	}
	if t.Unix() < 0 || t.Unix() > maxUnix {
		return invalid(part, "the year %d is not from 1970 to 9999", t.UTC().Year())
	}
	return nil
}

func validateText(part, text string, limit int) error {
	if len(text) > limit {
		return invalid(part, "%.40q… has %d bytes, more than %d", text, len(text), limit)
	}
	if !utf8.ValidString(text) {
		return invalid(part, "%q is not valid UTF-8", text)
	}
	return nil
}

func validateKey(key string) error {
	if key == "" {
		return invalid(fieldKey, "missing")
	}
	for _, r := range key {
		if (r <= ' ' || r > '~') && (unicode.IsSpace(r) || unicode.IsControl(r)) {
			return invalid(fieldKey, "%.60q holds white space or a control character", key)
		}
	}
	return validateText(fieldKey, key, maxText)
}

func validateReference(part, reference string) error {
	kind, identifier, _ := strings.Cut(reference, ":")
	switch {
	case reference == "":
		return invalid(part, "missing")
	case identifier == "":
		return invalid(part, "%.60q is not of the form kind:identifier", reference)
	case !isName(kind):
		return invalid(part, "the kind %.70q %s", kind, nameRule)
	}
	return validateText(part, identifier, maxText)
}

func (c Context) validate() error {
	if len(c) > maxContextValues {
		return invalid(fieldContext, "%d values are more than %d", len(c), maxContextValues)
	}
	for name, value := range c {
		if len(name) > maxName || !isWord(name, "") {
			return invalid(fieldContext, "the name %.70q must be 1 to %d of a-z, 0-9 and _, starting with a letter", name, maxName)
		}
		switch value := value.(type) {
		case int64, bool:
		case string:
			if err := validateText(fieldContext, value, maxContextString); err != nil {
				return err
			}
		default:
			return invalid(fieldContext, "%s is a %T, not an int64, a bool or a string", name, value)
		}
	}
	return nil
}

// normalized returns a copy whose values have the types that they will be read back in.
func (c Context) normalized() Context {
	if len(c) == 0 {
		return nil
	}
	out := make(Context, len(c))
	for name, value := range c {
		switch v := reflect.ValueOf(value); {
		case v.CanInt():
			value = v.Int()
		case v.CanUint() && v.Uint() <= math.MaxInt64:
			value = int64(v.Uint())
		case v.Kind() == reflect.String:
			value = v.String()
		case v.Kind() == reflect.Bool:
			value = v.Bool()
		}
		out[name] = value
	}
	return out
}

const nameRule = "must be 1 to 64 of a-z, 0-9, _, . and -, starting with a letter"

// isName reports whether s can name a projection or a kind of reference.
func isName(s string) bool { return len(s) <= maxName && isWord(s, ".-") }

func isVerb(s string) bool {
	for word := range strings.SplitSeq(s, ".") {
		if !isWord(word, "") {
			return false
		}
	}
	return len(s) <= maxVerb
}

// isWord reports whether s is a letter, then any of a-z, 0-9, '_' and extra.
func isWord(s, extra string) bool {
	for i := range len(s) {
		c := s[i]
		if 'a' <= c && c <= 'z' {
			continue
		}
		if i == 0 || (c < '0' || c > '9') && c != '_' && strings.IndexByte(extra, c) < 0 {
			return false
		}
	}
	return s != ""
}
