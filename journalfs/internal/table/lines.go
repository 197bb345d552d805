// Package table reads lines, delimited rows and JSON objects from text files as people
// and programs save them, in bounded memory.
//
// A line or row that cannot be read is reported with its number, and reading
// goes on with the next line.
package table

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxLine is the most bytes in a line, or in a row that spans lines.
const MaxLine = 1 << 20

// ErrTooLong is the fault of a line or row that passes [MaxLine].
var ErrTooLong = errors.New("longer than 1 MiB")

// Line is one line of a file.
type Line struct {
	Number int64
	Text   string
	Ending string // LF, CRLF, CR, or nothing at the end of the file
	Fault  error  // ErrTooLong, and then Text is empty
}

// Blank reports whether a line holds only white space.
func (l Line) Blank() bool { return l.Fault == nil && strings.TrimSpace(l.Text) == "" }

// Reader reads a text file.
type Reader struct {
	in     *bufio.Reader
	number int64
	unread []Line // the last comes next
	err    error

	// A row that is inside quotes when it comes to a line up to this one is known
	// to fail, with this fault.
	failsThrough int64
	fault        error
}

// NewReader returns a Reader of r. A byte-order mark overrides the encoding, and nil means UTF-8.
func NewReader(r io.Reader, enc encoding.Encoding) *Reader {
	var decoder transform.Transformer = transform.Nop
	if enc != nil {
		decoder = enc.NewDecoder()
	}
	return &Reader{in: bufio.NewReader(transform.NewReader(r, unicode.BOMOverride(decoder)))}
}

// Head returns the first few kilobytes of a file that has not been read yet. They are good until the next call.
func (r *Reader) Head() (head []byte) {
	head, r.err = r.in.Peek(r.in.Size())
	return head
}

// Err returns the failure that ended the file early, if any.
func (r *Reader) Err() error {
	if errors.Is(r.err, io.EOF) {
		return nil
	}
	return r.err
}

// Unread puts lines back, to be read again in the order given.
func (r *Reader) Unread(lines ...Line) {
	for i := len(lines) - 1; i >= 0; i-- {
		r.unread = append(r.unread, lines[i])
	}
}

// Line returns the next line, or false at the end or after a failure.
func (r *Reader) Line() (Line, bool) {
	if n := len(r.unread); n > 0 {
		line := r.unread[n-1]
		r.unread = r.unread[:n-1]
		return line, true
	}
	var line Line
	var text strings.Builder
	for line.Ending == "" {
		window := r.window()
		if len(window) == 0 {
			// A line that a failed read cut short might still parse, as something else.
			if r.Err() != nil || text.Len() == 0 && line.Fault == nil {
				return Line{}, false
			}
			break
		}
		end := lineEnd(window)
		if line.Fault != nil || text.Len()+end > MaxLine {
			line.Fault = ErrTooLong
			text.Reset()
		} else {
			text.Write(window[:end])
		}
		r.skip(end)
		if end < len(window) {
			line.Ending = r.ending(window[end])
		}
	}
	r.number++
	line.Number, line.Text = r.number, text.String()
	return line, true
}

// window returns the buffered bytes, of which there are some unless the file has ended.
func (r *Reader) window() []byte {
	if r.err == nil {
		_, r.err = r.in.Peek(1)
	}
	window, _ := r.in.Peek(r.in.Buffered())
	return window
}

func (r *Reader) skip(buffered int) { _, _ = r.in.Discard(buffered) }

func (r *Reader) ending(first byte) string {
	r.skip(1)
	if first == '\n' {
		return "\n"
	}
	if next := r.window(); len(next) > 0 && next[0] == '\n' {
		r.skip(1)
		return "\r\n"
	}
	return "\r"
}

func lineEnd(window []byte) int {
	for _, ending := range [...]byte{'\n', '\r'} {
		if i := bytes.IndexByte(window, ending); i >= 0 {
			window = window[:i]
		}
	}
	return len(window)
}
