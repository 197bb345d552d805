// Package valuetext shows stored values to people: as text, as the differences between two, and as
// the lines that match a pattern. MessagePack is shown as JSON.
//
// Only [Escape] escapes anything. That is left to whoever puts the text on a terminal or in a page.
package valuetext

import (
	"bytes"
	"encoding/json"
	"errors"
	"unicode/utf8"

	"github.com/fsjournal/fsjournal/internal/codec"
	"github.com/fsjournal/fsjournal/persist"
)

// ErrBinary means that a value is not text: it has a zero byte, or is not UTF-8.
var ErrBinary = errors.New("the value is not text")

// Text returns a value as it is stored, or MessagePack as one line of JSON. An absent value is empty.
// It fails with [ErrBinary], or with a [persist.DamageError] for MessagePack that does not parse.
func Text(o persist.Object) (string, error) {
	if o.Ext == codec.Msgpack {
		var asJSON json.RawMessage
		err := o.Decode(&asJSON)
		return string(asJSON), err
	}
	if bytes.IndexByte(o.Data, 0) >= 0 || !utf8.Valid(o.Data) {
		return "", ErrBinary
	}
	return string(o.Data), nil
}

// Indented is [Text] with a line for each field of MessagePack, and of JSON that is stored on one line.
func Indented(o persist.Object) (string, error) {
	text, err := Text(o)
	if err != nil || !codec.Structured(o.Ext) {
		return text, err
	}
	var indented bytes.Buffer
	line := bytes.TrimSpace([]byte(text))
	if bytes.IndexByte(line, '\n') < 0 && nesting(line) <= maxNesting && json.Indent(&indented, line, "", "  ") == nil {
		text = indented.String() + "\n"
	}
	return text, nil
}

// maxNesting keeps indentation from making a small value huge.
const maxNesting = 32

// nesting returns how deep the arrays and objects of some JSON go.
func nesting(data []byte) (deepest int) {
	depth, quoted := 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '[' || c == '{':
			depth++
			deepest = max(deepest, depth)
		case c == ']' || c == '}':
			depth--
		}
	}
	return deepest
}
