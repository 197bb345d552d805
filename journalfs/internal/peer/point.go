// Package peer exchanges entries and erasures with other journals, and remembers how far each has come.
//
// A point is only ever a shortcut. One that cannot be verified makes the sender start again, and merging an entry
// twice changes nothing.
package peer

import (
	"context"
	"fmt"
	"strings"

	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
)

// Point is the text of a place in a journal.
type Point string

// place is a parsed [Point].
type place struct {
	position int64
	entries  uint64 // the checksum of the entries through that position
	erasures uint64 // the checksum of the journal's digests
}

const pointFormat = "%d-%x-%x"

func (p place) point() Point {
	return Point(fmt.Sprintf(pointFormat, p.position, p.entries, p.erasures))
}

func (text Point) withoutGap() Point { return Point(strings.TrimSuffix(string(text), gapSuffix)) }

// parse returns false for the empty point, and for text that is no point.
func (text Point) parse() (p place, ok bool) {
	_, err := fmt.Sscanf(string(text), pointFormat, &p.position, &p.entries, &p.erasures)
	return p, err == nil && p.position >= 0 && p.point() == text
}

// isIn reports whether a view has the entries that came before a place. It does not know that for a place among
// the trimmed entries.
func (p place) isIn(ctx context.Context, v *segment.View) (bool, error) {
	if p.position > v.Last() || p.position < v.Trimmed.Through {
		return false, nil
	}
	sum, err := v.ChecksumThrough(ctx, p.position)
	return err == nil && sum == p.entries, err
}

// locate returns the place that a point has in the journal as it is. For a stale point it returns the beginning,
// and false.
func (s *Set) locate(ctx context.Context, text Point) (at place, ok bool, err error) {
	text = text.withoutGap()
	given, ok := text.parse()
	if !ok {
		return place{}, text == "", nil
	}
	candidates := []place{given}
	records, err := s.records(ctx)
	if err != nil {
		return place{}, false, err
	}
	for _, r := range records {
		if r.Sent != nil && r.Sent.Point == text {
			candidates = append(candidates, place{r.Sent.Position, r.Sent.Checksum, given.erasures})
		}
	}
	err = s.WithView(ctx, func(v *segment.View) (err error) {
		for _, at = range candidates {
			ok, err = at.isIn(ctx, v)
			if err != nil || ok {
				return err
			}
		}
		at = place{}
		return nil
	})
	return at, ok && at.position == given.position, err
}
