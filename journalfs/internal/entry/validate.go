package entry

import (
	"errors"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// The limits of an entry's fields.
const (
	maxText          = 255 // of a key or an identifier
	MaxName          = 64
	maxVerb          = 128
	maxQuantity      = 1_000_000_000
	maxContextValues = 16
	maxContextString = 100
	maxPosition      = 1 << 53      // the last that every JSON reader keeps exact
	MaxUnix          = 253402300799 // the last second of 9999

	NameRule     = "must be 1 to 64 of a-z, 0-9, _, . and -, starting with a letter"
	MaxLineBytes = 16 << 10 // with every field at its limit and escaped
)

// ValidatePosition checks a position's range.
func ValidatePosition(position int64) error {
	if position < 1 || position > maxPosition {
		return Invalid(FieldPosition, "%d is not from 1 to %d", position, int64(maxPosition))
	}
	return nil
}

// ValidateTime checks a time's range.
func ValidateTime(part string, t time.Time) error {
	if t.IsZero() {
		return Invalid(part, "missing")
	}
	if t.Unix() < 0 || t.Unix() > MaxUnix {
		return Invalid(part, "the year %d is not from 1970 to 9999", t.UTC().Year())
	}
	return nil
}

func validateText(part, text string, limit int) error {
	if len(text) > limit {
		return Invalid(part, "%.40q… has %d bytes, more than %d", text, len(text), limit)
	}
	if !utf8.ValidString(text) {
		return Invalid(part, "%q is not valid UTF-8", text)
	}
	return nil
}

func validateKey(key string) error {
	if key == "" {
		return Invalid(FieldKey, "missing")
	}
	for _, r := range key {
		if (r <= ' ' || r > '~') && (unicode.IsSpace(r) || unicode.IsControl(r)) {
			return Invalid(FieldKey, "%.60q holds white space or a control character", key)
		}
	}
	return validateText(FieldKey, key, maxText)
}

func validateReference(part, reference string) error {
	kind, identifier, _ := strings.Cut(reference, ":")
	switch {
	case reference == "":
		return Invalid(part, "missing")
	case identifier == "":
		return Invalid(part, "%.60q is not of the form kind:identifier", reference)
	case !IsName(kind):
		return Invalid(part, "the kind %.70q %s", kind, NameRule)
	}
	return validateText(part, identifier, maxText)
}

// IsName reports whether s can name a projection or a kind of reference.
func IsName(s string) bool { return len(s) <= MaxName && isWord(s, ".-") }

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

// CheckReference checks a member or object given as an argument.
func CheckReference(part, reference string) error {
	if bad, ok := errors.AsType[*ActivityError](validateReference(part, reference)); ok {
		return BadArgument("%s: %s", part, bad.Reason)
	}
	return nil
}
