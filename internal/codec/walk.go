package codec

import (
	"bytes"
	"encoding/json"
	"unicode/utf8"

	"github.com/vmihailenco/msgpack/v5"
)

// walker reads the maps and arrays of valid JSON or MessagePack, without decoding their values.
type walker struct {
	scanner
	ext string
}

func walk(ext string, data []byte) walker {
	w := walker{scanner{data}, ext}
	if ext == JSON {
		w.rest = withoutBOM(data)
		w.skipSeparators()
	}
	return w
}

// peek returns the kind of the next value. In JSON, any scalar but null counts as a string.
func (w *walker) peek() kind {
	if w.ext == Msgpack {
		return headers[w.rest[0]].kind
	}
	switch w.rest[0] {
	case '{':
		return kindMap
	case '[':
		return kindArray
	case 'n':
		return kindNil
	}
	return kindString
}

// enter moves into a map or an array, and returns the count that [walker.more] needs.
func (w *walker) enter() (left uint64) {
	if w.ext == Msgpack {
		return w.next().n
	}
	w.rest = w.rest[1:]
	w.skipSeparators()
	return 0
}

// more reports whether another member follows. If not, it leaves the map or array.
func (w *walker) more(left *uint64) bool {
	if w.ext == Msgpack {
		*left--
		return *left+1 > 0
	}
	if w.rest[0] != '}' && w.rest[0] != ']' {
		return true
	}
	w.rest = w.rest[1:]
	w.skipSeparators()
	return false
}

// value advances past a key or a whole value, and returns its encoding.
func (w *walker) value() []byte {
	if w.ext == Msgpack {
		return w.skip()
	}
	data := w.rest[:jsonValueLength(w.rest)]
	w.rest = w.rest[len(data):]
	w.skipSeparators()
	return data
}

func (w *walker) skipSeparators() {
	for len(w.rest) > 0 && isJSONSeparator(w.rest[0]) {
		w.rest = w.rest[1:]
	}
}

func isJSONSeparator(c byte) bool { return c <= ' ' || c == ',' || c == ':' }

// jsonValueLength returns the length of the valid JSON value that data starts with.
func jsonValueLength(data []byte) int {
	depth := 0
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '"':
			for i++; data[i] != '"'; i++ {
				if data[i] == '\\' {
					i++
				}
			}
		case c == '{' || c == '[':
			depth++
		case depth == 0 && (c == '}' || c == ']' || isJSONSeparator(c)):
			return i
		case c == '}' || c == ']':
			depth--
		}
	}
	return len(data)
}

// keyText returns the text of an encoded key, or nil if it is a number or the like.
func keyText(ext string, key []byte) []byte {
	if ext == Msgpack {
		return (&scanner{key}).next().data
	}
	if bytes.IndexByte(key, '\\') < 0 && utf8.Valid(key) {
		return key[1 : len(key)-1]
	}
	var text string
	_ = json.Unmarshal(key, &text) // it is a valid string
	return []byte(text)
}

// member is an encoded entry of a map, or an element of an array, which has no key.
type member struct{ key, value []byte }

// split returns the kind of an encoded value, and its members if it is a map or an array.
func split(ext string, data []byte) (k kind, members []member) {
	w := walk(ext, data)
	k = w.peek()
	if k != kindMap && k != kindArray {
		return k, nil
	}
	for left := w.enter(); w.more(&left); {
		var m member
		if k == kindMap {
			m.key = w.value()
		}
		m.value = w.value()
		members = append(members, m)
	}
	return k, members
}

// join is the inverse of [split] for a map or an array.
func join(ext string, k kind, members []member) []byte {
	var buf bytes.Buffer
	var colon, comma, end string
	switch {
	case ext == Msgpack && k == kindMap:
		_ = msgpack.NewEncoder(&buf).EncodeMapLen(len(members)) // a buffer takes every write
	case ext == Msgpack:
		_ = msgpack.NewEncoder(&buf).EncodeArrayLen(len(members))
	case k == kindMap:
		buf.WriteByte('{')
		colon, comma, end = ":", ",", "}"
	default:
		buf.WriteByte('[')
		comma, end = ",", "]"
	}
	for i, m := range members {
		if i > 0 {
			buf.WriteString(comma)
		}
		buf.Write(m.key)
		buf.WriteString(colon)
		buf.Write(m.value)
	}
	buf.WriteString(end)
	return buf.Bytes()
}
