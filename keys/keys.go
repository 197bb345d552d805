// Package keys turns keys into file names and back. It does no I/O.
//
// Two different valid keys never share a name, no name leads out of its class
// folder, and every name is legal on Linux, macOS, Windows and exFAT. Names
// stay as close to their keys as that allows.
package keys

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/google/uuid"
)

// ErrInvalid is matched by every [Error].
var ErrInvalid = errors.New("invalid key")

// Error says what is wrong with a key, a class or an extension.
type Error struct {
	Part   string // "key", "class" or "extension"
	Value  string
	Reason string
}

func (e *Error) Error() string {
	if utf8.RuneCountInString(e.Value) > 80 {
		return fmt.Sprintf("invalid %s %.80q...: %s", e.Part, e.Value, e.Reason)
	}
	return fmt.Sprintf("invalid %s %q: %s", e.Part, e.Value, e.Reason)
}

// Unwrap returns [ErrInvalid].
func (e *Error) Unwrap() error { return ErrInvalid }

// Generate returns a new key. Those of one process sort in the order made, and
// those of different processes by the clock.
func Generate() string { return uuid.Must(uuid.NewV7()).String() }

// Validate returns the key under which text is stored, which is nearly always the text itself. A
// segment that holds control characters or invalid UTF-8, or is too long for a file name, is
// sanitized: those characters become "_", it is shortened to fit, and a hash of the original is
// appended. A valid key validates to itself.
func Validate(text string) (string, error) {
	switch {
	case text == "":
		return "", &Error{"key", text, "it is empty, and only an unconditional store generates one"}
	case len(text) <= maxStem/3 && strings.Count(text, "/") < MaxSegments && printable(text):
		return text, nil // it fits even if every byte is escaped
	case len(text) > MaxKey:
		return "", &Error{"key", text, fmt.Sprintf("it has %d bytes, over the limit of %d", len(text), MaxKey)}
	}
	segments := strings.Split(text, "/")
	if len(segments) > MaxSegments {
		return "", &Error{"key", text, fmt.Sprintf("it has %d segments, over the limit of %d", len(segments), MaxSegments)}
	}
	for i, segment := range segments {
		segments[i] = sanitize(segment, i < len(segments)-1)
	}
	key := strings.Join(segments, "/")
	if len(key) > MaxKey {
		return "", &Error{"key", text, fmt.Sprintf("replacing its control characters takes it over the limit of %d bytes", MaxKey)}
	}
	return key, nil
}

// Fits reports whether prefix and rest together are within the limits of a key.
func Fits(prefix, rest string) bool {
	size := len(prefix) + len(rest)
	return size > 0 && size <= MaxKey && (size < MaxSegments || strings.Count(prefix, "/")+strings.Count(rest, "/") < MaxSegments)
}

func nameFits(segment string, folder bool) bool {
	if folder {
		return len(escape(segment, true)) <= maxName
	}
	return len(escape(segment, false)) <= maxStem
}

func sanitize(segment string, folder bool) string {
	if printable(segment) && nameFits(segment, folder) {
		return segment
	}
	sum := sha256.Sum256([]byte(segment))
	suffix := "~" + hex.EncodeToString(sum[:16])
	kept := strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return '_'
		}
		return r
	}, strings.ToValidUTF8(segment, "_"))
	for len(kept) > maxName-hashSuffix || !nameFits(kept+suffix, folder) {
		_, size := utf8.DecodeLastRuneInString(kept)
		kept = kept[:len(kept)-size]
	}
	return kept + suffix
}

// LostAndFound cannot be a class. A store at the root of a file system contains that folder, and may
// lack permission to read it.
const LostAndFound = "lost+found"

// CheckClass returns an error unless class can name a class.
func CheckClass(class string) error {
	switch {
	case class == "" || len(class) > MaxClass:
		return &Error{"class", class, fmt.Sprintf("it must have 1 to %d bytes", MaxClass)}
	case strings.IndexByte(class, '/') >= 0:
		return &Error{"class", class, "it must not have a slash; a key may"}
	case class == LostAndFound:
		return &Error{"class", class, "file systems reserve it"}
	case !printable(class):
		return &Error{"class", class, "it must be UTF-8 without control characters"}
	}
	return nil
}

// CheckExt returns an error unless a value's file may have this extension.
func CheckExt(ext string) error {
	switch {
	case !wellFormedExt(ext):
		return &Error{"extension", ext, fmt.Sprintf("it must be 1 to %d of a-z and 0-9, without a dot", MaxExt)}
	case ext == Deleted || ext == Moved || ext == lockExt:
		return &Error{"extension", ext, "it is reserved"}
	}
	return nil
}

// ExtOf returns the extension of an ordinary file's name, in lower case, or "" if
// a value cannot have it.
func ExtOf(name string) string {
	if _, ext, _ := cutLastDot(strings.ToLower(name)); CheckExt(ext) == nil {
		return ext
	}
	return ""
}
