package valuetext

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"iter"
	"regexp"
	"strings"

	"github.com/fsjournal/fsjournal/internal/codec"
	"github.com/fsjournal/fsjournal/persist"
)

// Query says what [Search] looks for.
type Query struct {
	Keys     persist.Query  // the values to read; its Limit counts those, not the matches
	Pattern  *regexp.Regexp // is matched against each line, without its ending
	Invert   bool           // select the lines that do not match
	MaxLines int            // the most lines to yield of each value; 0 is no limit
}

// Match is a line of a value.
type Match struct {
	persist.Version
	Line   int    // its number, from 1
	Text   string // without its ending
	Binary bool   // the value has a zero byte, so this is its only match, and has no Text
	Cut    bool   // the line has over [MaxLine] bytes, and Text is only its start
}

// MaxLine is the most bytes of a line that [Search] holds. It searches longer lines whole too.
const MaxLine = 16 << 20

// Search yields the lines that match, by key and then by line. It searches values as [Text] gives
// them, and binary ones too. It streams all but MessagePack, so values may have any size.
//
// If a value cannot be read, it yields the error with that Version, and goes on. Any other error
// has the zero Version, and is the last.
func Search(ctx context.Context, db *persist.DB, q Query) iter.Seq2[Match, error] {
	return func(yield func(Match, error) bool) {
		s := searcher{Query: q, buffer: bufio.NewReaderSize(nil, 64<<10), yield: yield}
		for v, err := range db.Search(ctx, q.Keys) {
			if err == nil {
				err = s.searchKey(ctx, db, v)
			}
			switch {
			case errors.Is(err, errStopped):
				return
			case ctx.Err() != nil:
				yield(Match{}, ctx.Err())
				return
			case err != nil && !yield(Match{Version: v}, err):
				return
			}
		}
	}
}

var errStopped = errors.New("the caller wants no more")

type searcher struct {
	Query
	yield  func(Match, error) bool
	buffer *bufio.Reader
	line   []byte
}

// Open opens the value of a key that a search of q has found.
func Open(ctx context.Context, db *persist.DB, q persist.Query, v persist.Version) (*persist.Stream, error) {
	if q.At.IsZero() {
		return db.Open(ctx, v.Class, v.Key)
	}
	return db.OpenAt(ctx, v.Class, v.Key, q.At)
}

func (s *searcher) searchKey(ctx context.Context, db *persist.DB, v persist.Version) error {
	value, err := Open(ctx, db, s.Keys, v)
	if errors.Is(err, persist.ErrNotFound) { // it has just been deleted
		return nil
	} else if err != nil {
		return err
	}
	defer value.Close() //nolint:errcheck // it was only read
	s.buffer.Reset(value)
	if value.Ext == codec.Msgpack {
		o, err := value.Object()
		if err != nil {
			return err
		}
		text, err := Text(o)
		if err != nil {
			return err
		}
		s.buffer.Reset(strings.NewReader(text))
	}
	return s.searchLines(ctx, value.Version)
}

func (s *searcher) searchLines(ctx context.Context, v persist.Version) error {
	start, err := s.buffer.Peek(s.buffer.Size())
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	m := Match{Version: v, Binary: bytes.IndexByte(start, 0) >= 0}
	for found := 0; s.MaxLines == 0 || found < s.MaxLines; {
		matches, err := s.matchLine(ctx, &m)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if matches == s.Invert {
			continue
		}
		found++
		m.Text = ""
		if !m.Binary {
			m.Text = string(s.line)
		}
		if !s.yield(m, nil) {
			return errStopped
		}
		if m.Binary {
			break
		}
	}
	return nil
}

// matchLine reads the next line into s.line, and describes it in m.
func (s *searcher) matchLine(ctx context.Context, m *Match) (matches bool, err error) {
	s.line, err = s.line[:0], bufio.ErrBufferFull
	for errors.Is(err, bufio.ErrBufferFull) && len(s.line) < MaxLine {
		var part []byte
		part, err = s.buffer.ReadSlice('\n')
		s.line = append(s.line, part...)
	}
	m.Line++
	m.Cut, m.Binary = errors.Is(err, bufio.ErrBufferFull), m.Binary || bytes.IndexByte(s.line, 0) >= 0
	switch {
	case m.Cut:
		return s.matchLongLine(ctx)
	case err != nil && (len(s.line) == 0 || !errors.Is(err, io.EOF)):
		return false, err
	}
	s.line = bytes.TrimSuffix(bytes.TrimSuffix(s.line, []byte("\n")), []byte("\r"))
	return s.Pattern.Match(s.line), ctx.Err()
}

func (s *searcher) matchLongLine(ctx context.Context) (bool, error) {
	rest := &restOfLine{ctx: ctx, source: s.buffer}
	matches := s.Pattern.MatchReader(bufio.NewReader(io.MultiReader(bytes.NewReader(s.line), rest)))
	_, err := io.Copy(io.Discard, rest) // this repeats an error that the pattern took for the end
	return matches, err
}

// restOfLine reads up to the next line ending, and consumes that.
type restOfLine struct {
	ctx    context.Context
	source *bufio.Reader
	err    error
}

func (r *restOfLine) Read(p []byte) (int, error) {
	if r.err == nil {
		r.err = r.ctx.Err()
	}
	if r.err != nil {
		return 0, r.err
	}
	var next []byte
	next, r.err = r.source.Peek(min(len(p), r.source.Size()))
	line, _, ended := bytes.Cut(next, []byte("\n"))
	if ended {
		next, r.err = next[:len(line)+1], io.EOF
	}
	n := copy(p, line)
	_, _ = r.source.Discard(len(next)) // those bytes are in the buffer
	return n, r.err
}
