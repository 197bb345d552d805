package entry

import (
	"strconv"
	"strings"
	"time"
)

// parseAsWritten is the fast path for a line exactly as [AppendLine] writes it, with no escapes. It returns
// false for any other line. It takes about a quarter less time than the general way; see BenchmarkParseLine.
func parseAsWritten(line string, e *Entry) bool {
	const times = `,"occurred_at":"2006-01-02T15:04:05Z","recorded_at":"2006-01-02T15:04:05Z"}` + "\n"
	end := len(line) - len(times)
	if end < 0 || strings.IndexByte(line, '\\') >= 0 {
		return false
	}
	c := lineCutter{rest: line[:end], ok: true}
	e.Position = c.number(`{"position":`)
	e.Kind = Kind(c.until(`,"kind":"`, '"'))
	e.Key = c.until(`","idempotency_key":"`, '"')
	e.Member = c.until(`","member":"`, '"')
	e.Verb = c.until(`","verb":"`, '"')
	if strings.HasPrefix(c.rest, `","object":n`) {
		e.Object, e.Quantity = "", c.number(`","object":null,"quantity":`)
	} else {
		e.Object, e.Quantity = c.until(`","object":"`, '"'), c.number(`","quantity":`)
	}
	context, ok := strings.CutPrefix(c.rest, `,"context":`)
	c.rest = line[end:]
	e.OccurredAt, e.RecordedAt = c.time(`,"occurred_at":"`), c.time(`","recorded_at":"`)
	if !ok || !c.ok || c.rest != "\"}\n" {
		return false
	}
	var err error
	e.Context, err = ParseContext(context)
	return err == nil
}

// lineCutter consumes a line's fields from the left. Its results are valid only while ok is true.
type lineCutter struct {
	rest string
	ok   bool
}

func (c *lineCutter) until(before string, end byte) (field string) {
	rest, ok := strings.CutPrefix(c.rest, before)
	i := strings.IndexByte(rest, end)
	c.ok = c.ok && ok && i >= 0
	if c.ok {
		field, c.rest = rest[:i], rest[i:]
	}
	return field
}

func (c *lineCutter) number(before string) int64 {
	text := c.until(before, ',')
	n, err := strconv.ParseInt(text, 10, 64)
	c.ok = c.ok && err == nil && text[0] != '+'
	return n
}

func (c *lineCutter) time(before string) time.Time {
	t, err := time.Parse(time.RFC3339, c.until(before, '"'))
	c.ok = c.ok && err == nil && t.Location() == time.UTC && t.Nanosecond() == 0
	return t
}
