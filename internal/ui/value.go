package ui

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/fsjournal/fsjournal/internal/codec"
	"github.com/fsjournal/fsjournal/internal/valuetext"
	"github.com/fsjournal/fsjournal/persist"
)

// Sizes in bytes.
const (
	maxSummarized = 16 << 10 // a larger value is not read for its row in a list
	summaryLength = 160
	maxWhole      = 2 << 20 // a larger value is read in parts, which are neither verified nor decoded
	maxImage      = 32 << 20
	textPage      = 64 << 10
	bytesPage     = 1 << 10
)

// open opens a version, or the key's value if the version has no time.
func (s *Site) open(ctx context.Context, v persist.Version) (*persist.Stream, error) {
	if v.IsZero() {
		return s.db.Open(ctx, v.Class, v.Key)
	}
	return s.db.OpenAt(ctx, v.Class, v.Key, v.Time)
}

func sizeOf(value *persist.Stream) int64 {
	info, _ := value.Stat() // a stream knows this already
	return info.Size()
}

// summary is a value as a list shows it.
type summary struct {
	Size  int64
	Start string // of its text
	Err   error
}

func (s *Site) summarize(ctx context.Context, v persist.Version) summary {
	value, err := s.db.Open(ctx, v.Class, v.Key)
	if errors.Is(err, persist.ErrNotFound) {
		return summary{Start: "(just removed)"}
	} else if err != nil {
		return summary{Err: err}
	}
	defer value.Close() //nolint:errcheck // it was only read
	sum := summary{Size: sizeOf(value)}
	if sum.Size > maxSummarized {
		return sum
	}
	o, err := value.Object()
	if err == nil {
		sum.Start, err = valuetext.Text(o)
	}
	if !errors.Is(err, valuetext.ErrBinary) {
		sum.Err = err
	}
	sum.Start = clip(strings.Join(strings.Fields(sum.Start), " "), summaryLength)
	return sum
}

// runeStart returns the start of the character at an offset, or the text's end.
func runeStart(text string, at int) int {
	for i := at; i > at-utf8.UTFMax && i >= 0 && at < len(text); i-- {
		if utf8.RuneStart(text[i]) {
			return i
		}
	}
	return min(at, len(text))
}

func clip(text string, size int) string {
	if len(text) <= size {
		return text
	}
	return text[:runeStart(text, size)] + "…"
}

// content is one page of a value.
type content struct {
	Text     string
	Binary   bool // Text is a hex dump
	Image    bool
	InParts  bool
	From, To int64 // the offsets of Text in all that there is to show
	Length   int64
	Err      error // there may be a Text too
}

func readContent(value *persist.Stream, from int64) content {
	if size := sizeOf(value); size > maxWhole {
		return readPart(value, min(from, size), size)
	}
	o, err := value.Object()
	if err != nil {
		return content{Err: err}
	}
	text, err := valuetext.Indented(o)
	if err != nil {
		from = min(from, int64(len(o.Data)))
		c := dump(o.Data[from:], from, int64(len(o.Data)))
		if !errors.Is(err, valuetext.ErrBinary) {
			c.Err = err
		}
		return c
	}
	start := runeStart(text, int(min(from, int64(len(text)))))
	end := runeStart(text, start+textPage)
	c := content{Text: text[start:end], From: int64(start), To: int64(end), Length: int64(len(text))}
	if err := codec.Validate(o.Ext, o.Data); err != nil {
		c.Err = fmt.Errorf("the file is not valid as .%s: %w", o.Ext, err)
	}
	return c
}

func readPart(value *persist.Stream, from, size int64) content {
	data := make([]byte, textPage+utf8.UTFMax)
	n, err := value.ReadAt(data, from)
	if err != nil && !errors.Is(err, io.EOF) {
		return content{Err: err}
	}
	c := dump(data[:n], from, size)
	text, err := valuetext.Text(persist.Object{Data: data[:runeStart(string(data[:n]), textPage)]})
	if err == nil && value.Ext != codec.Msgpack {
		c = content{Text: text, From: from, To: from + int64(len(text)), Length: size}
	}
	c.InParts = true
	return c
}

// dump shows the first of some bytes, which lie at an offset of their value.
func dump(data []byte, from, size int64) content {
	data = data[:min(len(data), bytesPage)]
	c := content{Binary: true, From: from, To: from, Length: size}
	var text strings.Builder
	for line := range strings.Lines(hex.Dump(data)) {
		_, rest, _ := strings.Cut(line, " ")
		fmt.Fprintf(&text, "%08x %s", c.To, rest)
		c.To = min(c.To+16, from+int64(len(data)))
	}
	c.Text = text.String()
	return c
}

type keyView struct {
	persist.Version
	Old     bool // it was asked for by its time
	Missing *persist.NotFoundError
	Path    string
	Size    int64
	Content content
}

func (s *Site) key(r *request) (page, error) {
	asked, err := r.version("")
	from, fromErr := r.number("from")
	if err := errors.Join(err, fromErr); err != nil {
		return page{}, err
	}
	view := &keyView{Version: asked, Old: !asked.IsZero()}
	p := page{template: "key", Title: asked.Class + "/" + asked.Key, Section: "Classes", View: view}
	value, err := s.open(r.ctx, asked)
	if errors.As(err, &view.Missing) {
		p.status, _ = explain(err)
		return p, nil
	} else if err != nil {
		return page{}, err
	}
	defer value.Close() //nolint:errcheck // it was only read
	view.Version, view.Path, view.Size = value.Version, s.db.Path(value.Version), sizeOf(value)
	c := readContent(value, from)
	if c.Err != nil {
		p.status, _ = explain(c.Err)
	} else if view.Size <= maxImage && from == 0 {
		kind, err := imageType(value)
		c.Image, c.Err = kind != "", err
	}
	if c.Image && c.Binary {
		c = content{Image: true}
	}
	view.Content = c
	if r.Has("from") {
		p.First = r.With("from", "")
	}
	if c.To < c.Length {
		p.Next = r.With("from", c.To, "at", value.Version) // so that all parts are of one version
	}
	return p, nil
}
