package journalfs

import (
	"io"
	"iter"
	"strconv"
	"strings"
	"time"
)

// Format is a file format that [Export] writes and [Journal.Import] reads.
type Format int

// The formats.
const (
	JSONLines Format = iota
	CSV
)

// Export writes the entries that [Journal.Read] or [Journal.Follow] yields, and
// returns the first error of either side. It makes one Write per entry, so give
// it a buffered writer for speed. Importing the result gives the same entries.
//
// In CSV, a key that a spreadsheet would run as a formula gets a leading
// apostrophe, which Import removes. No other cell can start like one.
func Export(w io.Writer, entries iter.Seq2[Entry, error], format Format) error {
	encode := appendLine
	if format == CSV {
		encode = appendCSV
		if _, err := io.WriteString(w, strings.Join(columnNames[:], ",")+"\n"); err != nil {
			return err
		}
	}
	var line []byte
	var entry Entry
	for e, err := range entries {
		if err != nil {
			return err
		}
		entry = e
		line = encode(line[:0], &entry)
		if _, err := w.Write(line); err != nil {
			return err
		}
	}
	return nil
}

func appendCSV(dst []byte, e *Entry) []byte {
	key := e.Key
	if readsAsFormula(key) {
		key = "'" + key
	}
	dst = append(strconv.AppendInt(dst, e.Position, 10), ',')
	for _, text := range []string{string(e.Kind), key, e.Member, e.Verb, e.Object} {
		dst = appendCell(dst, text)
	}
	dst = append(strconv.AppendInt(dst, e.Quantity, 10), ',')
	dst = appendCell(dst, string(appendContext(make([]byte, 0, 128), e.Context)))
	dst = append(e.OccurredAt.AppendFormat(dst, time.RFC3339), ',')
	return append(e.RecordedAt.AppendFormat(dst, time.RFC3339), '\n')
}

// appendCell appends a cell and a comma. It also quotes what a reader might
// trim, take for null, or split at another separator.
func appendCell(dst []byte, text string) []byte {
	if !strings.ContainsAny(text, "\",;\t\r\n\\") && text == strings.TrimSpace(text) {
		return append(append(dst, text...), ',')
	}
	return append(append(append(dst, '"'), strings.ReplaceAll(text, `"`, `""`)...), '"', ',')
}

// readsAsFormula looks past apostrophes, so that adding one can always be undone.
func readsAsFormula(text string) bool {
	text = strings.TrimLeft(text, "'")
	return text != "" && strings.IndexByte("=+-@", text[0]) >= 0
}
