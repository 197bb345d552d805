package table

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
)

var (
	errOpenObject = errors.New("the JSON object that starts here is never closed")
	errOpenString = errors.New("a string in the JSON object that starts here is never closed")
)

// Object returns the next object of a JSON text that is a series or an array of objects, however it is spread over
// lines. It returns false at the end or after a failure. The Number is that of the object's first line.
//
// It only finds where the object ends. One that is cut off does not swallow those after it.
func (r *Reader) Object() (Line, bool) {
	if !r.skipAny(" \t\r\n,[]") {
		return Line{}, false
	}
	if r.window()[0] != '{' {
		line, ok := r.Line()
		line.Fault = fmt.Errorf("%.40q is not a JSON object", line.Text)
		return line, ok
	}
	object := Line{Number: r.number + 1}
	var text []byte
	s := objectScanner{}
	for done := false; !done; {
		window := r.window()
		if len(window) == 0 {
			object.Fault = errOpenObject
			return object, r.Err() == nil
		}
		var n int
		n, done = s.scan(window)
		if len(text)+n > MaxLine {
			s.fault = ErrTooLong
		} else {
			text = append(text, window[:n]...)
		}
		r.pass(window[:n])
	}
	object.Text, object.Fault = string(text), s.fault
	return object, true
}

// skipAny passes the bytes that are in a set, and reports whether another follows.
func (r *Reader) skipAny(set string) bool {
	for {
		window := r.window()
		rest := bytes.TrimLeft(window, set)
		r.pass(window[:len(window)-len(rest)])
		if len(rest) > 0 || len(window) == 0 {
			return len(rest) > 0
		}
	}
}

// pass skips the start of the window, and counts its lines.
func (r *Reader) pass(text []byte) {
	r.number += int64(bytes.Count(text, []byte{'\n'}))
	r.skip(len(text))
}

type objectScanner struct {
	open              []byte // the brackets that are not yet closed
	last              byte   // outside of strings and white space
	inString, escaped bool
	fault             error
}

// scan returns how many bytes belong to the object, and whether it ends with them.
func (s *objectScanner) scan(text []byte) (n int, done bool) {
	for i, c := range text {
		switch {
		case s.inString && c == '\n':
			s.inString, s.escaped, s.fault = false, false, errOpenString
		case s.inString:
			s.inString, s.escaped = s.escaped || c != '"', !s.escaped && c == '\\'
		case strings.IndexByte(" \t\r\n", c) >= 0:
		case c == '{' && len(s.open) > 0 && s.open[len(s.open)-1] == '{' && s.last != ':', len(s.open) > MaxLine:
			s.fault = errOpenObject // a name is due, so this is the next object
			return i, true
		case c == '{' || c == '[':
			s.open, s.last = append(s.open, c), c
		case c == '}' || c == ']':
			s.open, s.last = s.open[:len(s.open)-1], c
			if len(s.open) == 0 {
				return i + 1, true
			}
		default:
			s.inString, s.last = c == '"', c
		}
	}
	return len(text), false
}
