package peer

import (
	"context"
	"fmt"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
	"github.com/fsjournal/fsjournal/persist"
)

// gapSuffix ends the point of a journal that has a gap. It asks the sender to describe its trim again, so that
// the receiver sees when the gap has been filled.
const gapSuffix = "-gap"

// Gap counts the entries that a peer has trimmed, and that this journal lacks.
type Gap struct {
	Peer    string `json:"peer"`
	Entries int64  `json:"entries"`
}

// GapError means that an answer depends on the entries of a gap.
type GapError struct{ Gap }

func (e *GapError) Error() string {
	return fmt.Sprintf("the journal lacks %d of the entries that peer %s has trimmed", e.Entries, e.Peer)
}

// Unwrap returns [segment.ErrTrimmed].
func (e *GapError) Unwrap() error { return segment.ErrTrimmed }

// trim is what a stream says of the entries that its sender has trimmed.
type trim struct {
	salt    string
	entries int64
	latest  int64
	records []segment.KeyRecord
}

func (p *received) addTrimNote(e *entry.Entry) error {
	if e.Kind == entry.TrimNote {
		trimmed, entries, err := segment.ParseTrimNote(e.Key)
		p.trim = &trim{salt: trimmed.Salt, entries: entries, latest: trimmed.Latest}
		return err
	}
	records, err := segment.ParseTrimmedKeys(e.Key)
	if err != nil || p.trim == nil || int64(len(p.trim.records)+len(records)) > p.trim.entries {
		return segment.ErrNoTrimmedKeys
	}
	p.trim.records = append(p.trim.records, records...)
	return nil
}

// point returns the point that the peer is to send from.
func (r *record) point() Point {
	if r.Lacking > 0 {
		return r.Received + gapSuffix
	}
	return r.Received
}

// Gaps returns the gaps, in order of the peers' keys.
func (s *Set) Gaps(ctx context.Context) (gaps []Gap, err error) {
	records, err := s.records(ctx)
	for _, r := range records {
		if r.Lacking > 0 {
			gaps = append(gaps, Gap{r.Name, r.Lacking})
		}
	}
	return gaps, err
}

// CheckNoGap returns a [GapError] if a gap may have an entry that occurred at or after a time, in Unix seconds.
func (s *Set) CheckNoGap(ctx context.Context, since int64) error {
	records, err := s.records(ctx)
	for _, r := range records {
		if err == nil && r.Lacking > 0 && since <= r.Latest {
			return &GapError{Gap{r.Name, r.Lacking}}
		}
	}
	return err
}

// ForgetGap gives up the entries that a peer has trimmed.
func (s *Set) ForgetGap(ctx context.Context, name string) error {
	r, err := s.read(ctx, name)
	if err != nil {
		return err
	}
	if r.Lacking == 0 {
		return fmt.Errorf("a gap in the entries of peer %q: %w", name, persist.ErrNotFound)
	}
	return s.update(ctx, name, func(r *record) { r.Lacking, r.Latest = 0, 0 })
}
