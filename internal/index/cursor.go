package index

import (
	"encoding/base64"
	"fmt"
	"strings"
)

// cursorRun is how many cursors are made at a time.
const cursorRun = 32

// cursors is those of a run of entries, in one string. Each is a key, the index's name and a tuple, with
// zero bytes between them. No key has that byte.
type cursors struct {
	text string
	ends [cursorRun + 1]int // after a zero
}

// make copies before it encodes. The rows lie far apart in memory, and a short loop lets the processor
// wait for several at a time.
func (c *cursors) make(index string, run []entry) {
	plain, encoded := make([]byte, 0, 2048), make([]byte, 0, 3072)
	for i, e := range run {
		plain = append(append(plain, e.row.Name...), 0)
		plain = append(append(append(plain, index...), 0), e.tuple...)
		c.ends[i+1] = len(plain)
	}
	start := 0
	for i := range run {
		encoded = base64.RawURLEncoding.AppendEncode(encoded, plain[start:c.ends[i+1]])
		start, c.ends[i+1] = c.ends[i+1], len(encoded)
	}
	c.text = string(encoded)
}

func (c *cursors) at(i int) string { return c.text[c.ends[i]:c.ends[i+1]] }

// parseCursor returns the place of a cursor's row.
func parseCursor(index, cursor string) (entry, error) {
	text, err := base64.RawURLEncoding.DecodeString(cursor)
	key, rest, _ := strings.Cut(string(text), "\x00")
	tuple, found := strings.CutPrefix(rest, index+"\x00")
	if err != nil || !found || key == "" || tuple == "" {
		return entry{}, fmt.Errorf("%.40q is not the cursor of a row in this index", cursor)
	}
	return place(tuple, key), nil
}
