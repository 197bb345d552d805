// Package flatjson reads the members of one JSON object without reflection,
// and writes JSON strings.
//
// It exists because a journal line must be read in well under a microsecond,
// with exact integers, and with errors that name the member at fault. Text is
// never repaired: invalid UTF-8 and lone surrogates reach the caller as
// invalid UTF-8.
package flatjson

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Type is the JSON type of a [Value].
type Type uint8

// The JSON types. The zero Value is null.
const (
	Null Type = iota
	String
	Number
	Bool
	Object
	Array
)

// Value is one member's value. Text is decoded for a string, and as written
// for all else. Numbers, objects and arrays are delimited but not checked.
type Value struct {
	Type Type
	Text string
}

var errCutOff = errors.New("the JSON ends too early")

// Scanner steps through the members of an object.
type Scanner struct {
	Name  string // after an error, the member that was being read, if any
	Value Value

	src     string
	at      int
	escapes bool // whether src holds a backslash at all
	started bool
	err     error
}

// Scan returns a Scanner for src, which must hold one object and no more.
func Scan(src string) Scanner {
	return Scanner{src: src, escapes: strings.IndexByte(src, '\\') >= 0}
}

// Err returns the syntax error that stopped the scan, if any.
func (s *Scanner) Err() error { return s.err }

// Next reads a member. It returns false at the end or after an error.
func (s *Scanner) Next() bool {
	switch {
	case !s.started:
		s.started = true
		if !s.expect('{') {
			return false
		}
		if s.peek() == '}' {
			return s.finish()
		}
	case s.peek() == '}':
		return s.finish()
	case !s.expect(','):
		return false
	}
	s.Name = ""
	if !s.expect('"') {
		return false
	}
	s.Name = s.quoted()
	if s.err != nil || !s.expect(':') {
		return false
	}
	s.value()
	return s.err == nil
}

// NextLikely is Next, but quicker if the member has a given name, which needs no
// escapes, and no white space comes before its value.
func (s *Scanner) NextLikely(name string) bool {
	rest, n := s.src[s.at:], len(name)
	if !s.started || len(rest) < n+4 || rest[:2] != `,"` || rest[n+2:n+4] != `":` || rest[2:n+2] != name {
		return s.Next()
	}
	s.at, s.Name = s.at+n+4, name
	s.value()
	return s.err == nil
}

func (s *Scanner) finish() bool {
	s.at++
	s.Name = ""
	s.peek()
	if s.at < len(s.src) {
		s.unexpected("the end of the line")
	}
	return false
}

// peek skips white space and returns the next byte, or 0 at the end.
func (s *Scanner) peek() byte {
	for ; s.at < len(s.src); s.at++ {
		if c := s.src[s.at]; c > ' ' || c != ' ' && c != '\t' && c != '\r' && c != '\n' {
			return c
		}
	}
	return 0
}

func (s *Scanner) expect(c byte) bool {
	if s.peek() != c {
		s.unexpected(strconv.QuoteRune(rune(c)))
		return false
	}
	s.at++
	return true
}

func (s *Scanner) unexpected(want string) {
	if s.at >= len(s.src) {
		s.err = errCutOff
		return
	}
	r, _ := utf8.DecodeRuneInString(s.src[s.at:])
	s.err = fmt.Errorf("not JSON: found %q at byte %d, expected %s", r, s.at+1, want)
}

func (s *Scanner) value() {
	switch c := s.peek(); {
	case c == '"':
		s.at++
		s.Value = Value{String, s.quoted()}
	case c == '{':
		s.Value = Value{Object, s.nested()}
	case c == '[':
		s.Value = Value{Array, s.nested()}
	case c == '-' || '0' <= c && c <= '9':
		s.Value = Value{Number, s.number()}
	case s.word("true"):
		s.Value = Value{Bool, "true"}
	case s.word("false"):
		s.Value = Value{Bool, "false"}
	case s.word("null"):
		s.Value = Value{}
	default:
		s.unexpected("a value")
	}
}

func (s *Scanner) word(w string) bool {
	if !strings.HasPrefix(s.src[s.at:], w) {
		return false
	}
	s.at += len(w)
	return true
}

func (s *Scanner) number() string {
	start := s.at
	for ; s.at < len(s.src); s.at++ {
		c := s.src[s.at]
		if (c < '0' || c > '9') && c != '-' && c != '+' && c != '.' && c != 'e' && c != 'E' {
			break
		}
	}
	return s.src[start:s.at]
}

func (s *Scanner) nested() string {
	src, start, depth, inString := s.src, s.at, 0, false
	for i := start; i < len(src); i++ {
		switch c := src[i]; {
		case c == '"':
			inString = !inString
		case c == '\\':
			i++
		case inString:
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
			if depth == 0 {
				s.at = i + 1
				return src[start:s.at]
			}
		}
	}
	s.err = errCutOff
	return ""
}

// quoted reads a string whose opening quote has been consumed.
func (s *Scanner) quoted() string {
	rest := s.src[s.at:]
	end := strings.IndexByte(rest, '"')
	if end < 0 {
		s.err = errCutOff
		return ""
	}
	if s.escapes && strings.IndexByte(rest[:end], '\\') >= 0 {
		return s.unescape()
	}
	s.at += end + 1
	return rest[:end]
}

func (s *Scanner) unescape() string {
	var out []byte
	for s.at < len(s.src) && s.err == nil {
		c := s.src[s.at]
		s.at++
		switch c {
		case '"':
			return string(out)
		case '\\':
			out = s.appendEscape(out)
		default:
			out = append(out, c)
		}
	}
	if s.err == nil {
		s.err = errCutOff
	}
	return ""
}

func (s *Scanner) appendEscape(out []byte) []byte {
	if s.at < len(s.src) {
		if i := strings.IndexByte(`"\/bfnrt`, s.src[s.at]); i >= 0 {
			s.at++
			return append(out, "\"\\/\b\f\n\r\t"[i])
		}
	}
	r := s.codeUnit()
	if !utf16.IsSurrogate(r) {
		return utf8.AppendRune(out, r)
	}
	if strings.HasPrefix(s.src[s.at:], `\u`) {
		s.at++
		r = utf16.DecodeRune(r, s.codeUnit())
		if r != utf8.RuneError {
			return utf8.AppendRune(out, r)
		}
	}
	return append(out, 0xff)
}

// codeUnit reads the "uXXXX" of an escape.
func (s *Scanner) codeUnit() rune {
	if rest := s.src[s.at:]; len(rest) >= 5 && rest[0] == 'u' {
		if n, err := strconv.ParseUint(rest[1:5], 16, 16); err == nil {
			s.at += 5
			return rune(n)
		}
	}
	s.unexpected("an escape")
	return 0
}
