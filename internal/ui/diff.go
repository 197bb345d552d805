package ui

import (
	"bytes"
	"context"
	"errors"
	"strings"

	"github.com/fsjournal/fsjournal/internal/valuetext"
	"github.com/fsjournal/fsjournal/persist"
)

const (
	maxCompared = 512 << 10 // bytes of each value
	diffLines   = 500       // on a page
	maxDiffLine = 2000      // bytes
)

var errTooLarge = errors.New("the value is too large to compare")

// changes is a part of the differences between two values.
type changes struct {
	Lines []diffLine
	More  int    // lines after these
	Link  string // to all of them
	Note  string // why there are no lines
	Err   error
}

type diffLine struct {
	Style string // a class of the style sheet
	Text  string
}

var diffStyles = map[valuetext.Op]string{valuetext.Kept: "kept", valuetext.Removed: "removed", valuetext.Added: "added"}

func diffLink(from, to persist.Version) string {
	return link("/diff", "class0", from.Class, "key0", from.Key, "at0", from, "class", to.Class, "key", to.Key, "at", to)
}

// load reads a value for comparing. A version without a key, or a key without a value, gives an absent one.
func (s *Site) load(ctx context.Context, v persist.Version) (persist.Object, error) {
	if v.Key == "" {
		return persist.Object{}, nil
	}
	value, err := s.open(ctx, v)
	if errors.Is(err, persist.ErrNotFound) {
		return persist.Object{}, nil
	} else if err != nil {
		return persist.Object{}, err
	}
	defer value.Close() //nolint:errcheck // it was only read
	if sizeOf(value) > maxCompared {
		return persist.Object{}, errTooLarge
	}
	return value.Object()
}

func (s *Site) compare(ctx context.Context, from, to persist.Version, skip int64, limit int) changes {
	c := changes{Link: diffLink(from, to)}
	var values [2]persist.Object
	var texts [2]string
	for i, v := range []persist.Version{from, to} {
		var err error
		values[i], err = s.load(ctx, v)
		if err == nil {
			texts[i], err = valuetext.Indented(values[i])
		}
		if errors.Is(err, errTooLarge) {
			c.Note = "Too large to compare."
		} else if errors.Is(err, valuetext.ErrBinary) && c.Note == "" {
			c.Note = "Not text, so there are no lines to compare."
		} else if err != nil && !errors.Is(err, valuetext.ErrBinary) {
			c.Err = errors.Join(c.Err, err)
		}
	}
	if values[0].Exists() && values[1].Exists() && bytes.Equal(values[0].Data, values[1].Data) {
		c.Note = "The content is the same."
	}
	if c.Note != "" || c.Err != nil {
		return c
	}
	lines := linesOf(valuetext.Diff(texts[0], texts[1], 3))
	if len(lines) == 0 {
		c.Note = "No line differs."
	}
	lines = lines[min(skip, int64(len(lines))):]
	c.Lines = lines[:min(limit, len(lines))]
	c.More = len(lines) - len(c.Lines)
	return c
}

func linesOf(hunks []valuetext.Hunk) (lines []diffLine) {
	for _, h := range hunks {
		if h.From > 1 {
			lines = append(lines, diffLine{"hunk", h.Header()})
		}
		for _, line := range h.Lines {
			lines = append(lines, diffLine{diffStyles[line.Op], clip(strings.TrimSuffix(line.Text, "\n"), maxDiffLine)})
		}
	}
	return lines
}

type diffView struct {
	From, To persist.Version
	Changes  changes
}

func (s *Site) diff(r *request) (page, error) {
	from, fromErr := r.version("0")
	to, toErr := r.version("")
	skip, skipErr := r.number("skip")
	if err := errors.Join(fromErr, toErr, skipErr); err != nil {
		return page{}, err
	}
	// A side may be absent, but comparing nothing with a key that has no version is a mistake.
	if versions, _, err := firstRows(s.db.History(r.ctx, to.Class, to.Key), 1); err != nil {
		return page{}, err
	} else if len(versions) == 0 && from.Key == "" {
		return page{}, &persist.NotFoundError{Class: to.Class, Key: to.Key}
	}
	c := s.compare(r.ctx, from, to, skip, diffLines)
	p := page{template: "diff", Title: "Differences in " + to.Key, Section: "Classes", View: diffView{from, to, c}}
	return p.paged(r, "skip", c.More > 0, skip+diffLines), c.Err
}
