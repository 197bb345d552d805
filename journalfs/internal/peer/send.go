package peer

import (
	"bufio"
	"context"
	"errors"
	"io"
	"math"
	"strings"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
)

// A stream is JSON Lines: a start note, any number of parts, and an end note. A part is erasure notes, trim notes
// or entries, as in an export, and then a point note.
const (
	startNote entry.Kind = "start" // its text is the stream's format
	pointNote entry.Kind = "point"
	endNote   entry.Kind = "end"

	streamFormat   = "1"
	maxPartEntries = 4096
	maxPartBytes   = 4 << 20 // a part ends with the entry that passes this
)

// Sent describes a stream.
type Sent struct {
	Entries   int64
	Restarted bool
	Missed    bool
}

// Send writes the erasures and entries after a point, through a position.
func (s *Set) Send(ctx context.Context, w io.Writer, after Point, through int64) (Sent, error) {
	at, ok, err := s.locate(ctx, after)
	if err != nil {
		return Sent{}, err
	}
	v, err := s.Current(ctx)
	if err != nil {
		return Sent{}, err
	}
	sent := Sent{Restarted: !ok, Missed: at.position < v.Trimmed.Through}
	if sent.Missed {
		at.position, at.entries = v.Trimmed.Through, v.Trimmed.Checksum
	}
	out := bufio.NewWriter(w) // it keeps its first error for Flush
	note := func(kind entry.Kind, text string) {
		_, _ = out.Write(entry.AppendNote(out.AvailableBuffer(), kind, text))
	}
	note(startNote, streamFormat)
	// Erasures go first, so that the receiver never takes an entry for one that should have been erased.
	if at.erasures != v.Digests.Checksum {
		for mark := range v.Digests.All() {
			note(entry.ErasureNote, mark.Text(""))
		}
		at.erasures = v.Digests.Checksum
	}
	if v.Trimmed.Through > 0 && (sent.Missed || strings.HasSuffix(string(after), gapSuffix)) {
		if err := v.TrimNotes(func(kind entry.Kind, text string) error { note(kind, text); return nil }); err != nil {
			return sent, err
		}
	}
	note(pointNote, string(at.point()))
	var next part
	through = min(through, v.Last())
	for at.position < through {
		if err := s.WithView(ctx, func(now *segment.View) error { return next.read(ctx, now, at, through) }); err != nil {
			return sent, err
		}
		if _, err := out.Write(next.lines); err != nil {
			return sent, err
		}
		at, sent.Entries = next.end, sent.Entries+int64(next.entries)
		note(pointNote, string(at.point()))
	}
	note(endNote, streamFormat)
	return sent, out.Flush()
}

// part is some entries, and the place after them.
type part struct {
	lines   []byte
	entries int
	end     place
}

// read takes the entries and their checksum from one view.
func (p *part) read(ctx context.Context, v *segment.View, after place, through int64) error {
	*p = part{lines: p.lines[:0], end: place{position: through, erasures: after.erasures}}
	if v.Last() < through {
		return errors.New("the journal became shorter while it was sent")
	}
	q := entry.Query{Until: math.MaxInt64, After: after.position, Through: through, Whole: true}
	err := v.Scan(ctx, &q, func(e *entry.Entry) error {
		p.lines, p.entries = entry.AppendLine(p.lines, e), p.entries+1
		if p.entries < maxPartEntries && len(p.lines) <= maxPartBytes {
			return nil
		}
		p.end.position = e.Position
		return segment.ErrStop
	})
	if err == nil || errors.Is(err, segment.ErrStop) {
		p.end.entries, err = v.ChecksumThrough(ctx, p.end.position)
	}
	return err
}
