package entry

import (
	"strconv"
	"strings"
	"time"
)

// AppendCSV appends an entry as one row of CSV.
func AppendCSV(dst []byte, e *Entry) []byte {
	key := e.Key
	if SpreadsheetAlters(key) {
		key = "'" + key
	}
	dst = append(strconv.AppendInt(dst, e.Position, 10), ',')
	for _, text := range []string{string(e.Kind), key, e.Member, e.Verb, e.Object} {
		dst = appendCell(dst, text)
	}
	dst = append(strconv.AppendInt(dst, e.Quantity, 10), ',')
	dst = appendCell(dst, string(AppendContext(make([]byte, 0, 128), e.Context)))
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
