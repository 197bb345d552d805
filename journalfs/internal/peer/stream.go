package peer

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
)

// ErrBadStream means that a stream is cut off, malformed, oversized or from a newer release.
var ErrBadStream = errors.New("bad journal stream")

// received is one validated part of a stream.
type received struct {
	marks   []segment.Mark
	entries []entry.Entry
	trim    *trim
	bytes   int
	end     Point // empty for marks that are too many to hold until the part ends
}

// streamReader parses a stream, and trusts nothing in it.
type streamReader struct {
	lines *bufio.Scanner
	line  int
}

// readStream calls fn with each part, once all of that has been read and validated.
func readStream(r io.Reader, fn func(*received) error) error {
	s := streamReader{lines: bufio.NewScanner(r)}
	s.lines.Buffer(nil, entry.MaxLineBytes)
	var e entry.Entry
	if err := s.next(&e); err != nil {
		return err
	}
	if e.Kind != startNote {
		return s.bad("it has no start")
	}
	if e.Key != streamFormat {
		return s.bad("it has format %.20q, and this release knows only format %s", e.Key, streamFormat)
	}
	for part := (&received{}); ; {
		if err := s.next(&e); err != nil {
			return err
		}
		if e.Kind == endNote && part.bytes == 0 && len(part.marks) == 0 && part.trim == nil {
			if s.lines.Scan() {
				return s.bad("it goes on after its end")
			}
			return s.err()
		}
		if err := part.add(&e, len(s.lines.Bytes())); err != nil {
			return s.bad("%v", err)
		}
		if part.end != "" || len(part.marks) == segment.MaxMarksAtOnce && len(part.entries) == 0 && part.trim == nil {
			if err := fn(part); err != nil {
				return err
			}
			part = &received{}
		}
	}
}

func (p *received) add(e *entry.Entry, size int) error {
	switch {
	case e.Kind == pointNote:
		if _, ok := Point(e.Key).parse(); !ok {
			return fmt.Errorf("%.40q is no point", e.Key)
		}
		p.end = Point(e.Key)
		return nil
	case e.Kind == entry.TrimNote || e.Kind == entry.TrimmedKeysNote:
		return p.addTrimNote(e)
	case e.Kind == entry.ErasureNote && len(p.entries) == 0 && p.trim == nil:
		mark, err := segment.ParseMark(e.Key, "")
		p.marks = append(p.marks, mark)
		return err
	case len(p.entries) == maxPartEntries || p.bytes > maxPartBytes:
		return errors.New("a part is too large")
	}
	p.entries, p.bytes = append(p.entries, *e), p.bytes+size
	return entry.Validate(e)
}

func (s *streamReader) next(e *entry.Entry) error {
	s.line++
	if !s.lines.Scan() {
		if err := s.err(); err != nil {
			return err
		}
		return s.bad("it is cut off")
	}
	if err := entry.ParseLine(s.lines.Text()+"\n", e); err != nil {
		// The scanner passes on the last part of a line even if a read failed.
		return errors.Join(s.bad("%v", err), s.lines.Err())
	}
	return nil
}

func (s *streamReader) err() error {
	if errors.Is(s.lines.Err(), bufio.ErrTooLong) {
		return s.bad("a line has more than %d bytes", entry.MaxLineBytes)
	}
	return s.lines.Err()
}

func (s *streamReader) bad(format string, args ...any) error {
	return fmt.Errorf("%w: line %d: %s", ErrBadStream, s.line, fmt.Sprintf(format, args...))
}
