package valuetext

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Escape spells out invalid UTF-8, and the control characters and bidirectional controls other than
// the harmless ones. A terminal or a browser would hide those, or act on them.
func Escape(text, harmless string) string {
	var b strings.Builder
	done := 0
	for i, r := range text {
		_, size := utf8.DecodeRuneInString(text[i:])
		acts := unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.Is(unicode.Bidi_Control, r) || r == utf8.RuneError && size == 1
		if acts && !strings.ContainsRune(harmless, r) {
			b.WriteString(text[done:i])
			b.WriteString(strings.Trim(strconv.QuoteToASCII(text[i:i+size]), `"`))
			done = i + size
		}
	}
	if done == 0 {
		return text
	}
	return b.String() + text[done:]
}
