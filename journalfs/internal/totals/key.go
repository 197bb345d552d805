package totals

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
)

// Grouping is a way to divide totals.
type Grouping string

// The groupings.
const (
	ByMember Grouping = "member"
	ByObject Grouping = "object"
	ByVerb   Grouping = "verb"
	ByHour   Grouping = "hour"
	ByDay    Grouping = "day"
	ByWeek   Grouping = "week"
	ByMonth  Grouping = "month"
)

// Breakdown says how to divide totals.
type Breakdown struct {
	By   []Grouping
	Zone *time.Location
}

// Group is the total of one group.
type Group struct {
	Names           []string
	Start, End      time.Time
	Count, Quantity int64
}

// keyCodec writes a group as bytes that sort as its names and its period do. A name has 1 added to each byte,
// which UTF-8 has room for, and ends in 0.
type keyCodec struct {
	by       []Grouping
	period   int // its place in by, or -1
	detail   segment.Detail
	calendar calendar
}

func newKeyCodec(b Breakdown) (*keyCodec, error) {
	c := &keyCodec{by: b.By, period: -1}
	for i, by := range b.By {
		if slices.Contains(b.By[:i], by) {
			return nil, entry.BadArgument("totals cannot be grouped by %s twice", by)
		}
		switch by {
		case ByVerb:
		case ByMember, ByObject:
			c.detail = segment.WholeEntries
		case ByHour, ByDay, ByWeek, ByMonth:
			if c.period >= 0 {
				return nil, entry.BadArgument("totals are grouped by one period, not by both %s and %s", b.By[c.period], by)
			}
			c.period, c.detail = i, max(c.detail, segment.VerbsAndTimes)
			c.calendar = calendar{unit: by, zone: cmp.Or(b.Zone, time.UTC)}
		default:
			return nil, entry.BadArgument("totals are grouped by member, object, verb, hour, day, week or month, not by %q", by)
		}
	}
	return c, nil
}

func (c *keyCodec) append(key []byte, part *segment.Part) []byte {
	for _, by := range c.by {
		switch by {
		case ByMember:
			key = appendName(key, part.Member)
		case ByObject:
			key = appendName(key, part.Object)
		case ByVerb:
			key = appendName(key, part.Verb)
		default:
			p := c.calendar.periodOf(part.Time)
			key = appendSigned(appendSigned(key, p.start), -p.offset) // the offset falls when clocks go back
		}
	}
	return key
}

const (
	signedSize = 8
	periodSize = 2 * signedSize
)

func appendSigned(key []byte, n int64) []byte {
	return binary.BigEndian.AppendUint64(key, uint64(n)^1<<63)
}

func parseSigned(key []byte) int64 { return int64(binary.BigEndian.Uint64(key) ^ 1<<63) }

func appendName(key []byte, name string) []byte {
	start := len(key)
	key = append(key, name...)
	for i := start; i < len(key); i++ {
		key[i]++
	}
	return append(key, 0)
}

// periodEnd returns where a key's period ends, or 0 if it has none.
func (c *keyCodec) periodEnd(key []byte) (end int) {
	if c.period < 0 {
		return 0
	}
	for range c.period {
		end += bytes.IndexByte(key[end:], 0) + 1
	}
	return end + periodSize
}

// parse overwrites the key.
func (c *keyCodec) parse(key []byte) Group {
	g := Group{Names: make([]string, len(c.by))}
	for i := range c.by {
		if i == c.period {
			p := period{parseSigned(key), -parseSigned(key[signedSize:])}
			g.Names[i], g.Start, g.End = c.calendar.describe(p)
			key = key[periodSize:]
			continue
		}
		name, rest, _ := bytes.Cut(key, []byte{0})
		for at := range name {
			name[at]--
		}
		g.Names[i], key = string(name), rest
	}
	return g
}
