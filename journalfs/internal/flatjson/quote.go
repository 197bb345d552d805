package flatjson

import (
	"fmt"
	"unicode"
	"unicode/utf8"
)

// AppendString appends valid UTF-8 as a JSON string. Beyond what JSON asks, it
// escapes whatever could steer a terminal, and nothing else, so that grep finds
// the text as it was given.
func AppendString(dst []byte, s string) []byte {
	dst = append(dst, '"')
	start := 0
	for i := 0; i < len(s); {
		c := s[i]
		if ' ' <= c && c <= '~' && c != '"' && c != '\\' {
			i++
			continue
		}
		r, size := utf8.DecodeRuneInString(s[i:])
		switch {
		case r == '"' || r == '\\':
			dst = append(append(dst, s[start:i]...), '\\', c)
			start = i + size
		case steersTerminal(r):
			dst = fmt.Appendf(append(dst, s[start:i]...), `\u%04x`, r)
			start = i + size
		}
		i += size
	}
	return append(append(dst, s[start:]...), '"')
}

// steersTerminal reports control characters, line separators and the marks
// that override the direction of text.
func steersTerminal(r rune) bool {
	return unicode.IsControl(r) || 0x2028 <= r && r <= 0x202e || 0x2066 <= r && r <= 0x2069
}
