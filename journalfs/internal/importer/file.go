package importer

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/fsjournal/fsjournal/journalfs/internal/table"
)

// How many lines may come before a header or the first JSON object.
const maxPreamble = 50

// readRows calls fn for each row of a text, in whichever format that has.
func readRows(r io.Reader, d *rowDecoder, fn rowFunc) error {
	in := table.NewReader(r, d.encoding)
	head := in.Head()
	if jsonDocument.Match(head) {
		return readJSON(in, in.Object, d, fn)
	}
	binary := bytes.IndexByte(head, 0) >= 0
	var preamble []table.Line
	readable := false
	for len(preamble) < maxPreamble {
		line, ok := in.Line()
		if !ok {
			break
		}
		if line.Blank() {
			continue
		}
		text := trimArray(line.Text)
		if strings.HasPrefix(text, "{") && !strings.HasPrefix(text, "{\x00") {
			in.Unread(append(preamble, line)...)
			return readJSON(in, in.Line, d, fn)
		}
		if separator, ok := d.headerSeparator(line.Text); ok {
			return readCSV(in, d, preamble, line, separator, fn)
		}
		preamble, readable = append(preamble, line), readable || text != ""
	}
	switch {
	case readable && binary:
		return cmp.Or(in.Err(), fmt.Errorf("the file has zero bytes, so it is binary, or UTF-16 without a byte-order mark: %w", ErrEncoding))
	case readable:
		return cmp.Or(in.Err(), d.noHeader(preamble))
	}
	in.Unread(preamble...)
	return readJSON(in, in.Line, d, fn)
}
