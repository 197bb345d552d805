// Package scalar gives a type to text that stands for an integer, a boolean or a string.
package scalar

import "strconv"

// Parse returns an int64 or a bool if that prints as the same text, and otherwise the text. So 007 stays text.
func Parse(text string) any {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil && strconv.FormatInt(n, 10) == text {
		return n
	}
	if text == "true" || text == "false" {
		return text == "true"
	}
	return text
}

// Unquote removes the double quotes that mark a text as a string, and reports whether it had them.
func Unquote(text string) (inner string, quoted bool) {
	if len(text) > 1 && text[0] == '"' && text[len(text)-1] == '"' {
		return text[1 : len(text)-1], true
	}
	return text, false
}
