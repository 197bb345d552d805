package peer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
	"github.com/fsjournal/fsjournal/persist"
)

const maxName = 128

// Set is the peers of one journal.
type Set struct{ *segment.Store }

// record is the stored state of one peer.
type record struct {
	Name     string `json:"name"`
	Received Point  `json:"received,omitempty"` // in the peer's journal
	Lacking  int64  `json:"lacking,omitempty"`  // of the entries that the peer has trimmed
	Latest   int64  `json:"latest,omitempty"`   // the greatest occurred_at of those entries
	Sent     *sent  `json:"sent,omitempty"`     // nil if the peer does not read this journal

	version persist.Version
}

// sent is how far a peer has read this journal.
type sent struct {
	Point    Point  `json:"point"` // as the peer has it
	Position int64  `json:"position"`
	Checksum uint64 `json:"checksum,string"` // of the entries through Position, after any erasures since
}

func keyOf(name string) (string, error) {
	if name == "" || len(name) > maxName || !utf8.ValidString(name) {
		return "", entry.BadArgument("a peer's name must be 1 to %d bytes of UTF-8", maxName)
	}
	return segment.PeersFolder + strings.ReplaceAll(url.PathEscape(name), ".", "%2E"), nil
}

func (s *Set) decode(o persist.Object) (record, error) {
	r := record{version: o.Version}
	if !o.Exists() {
		return r, nil
	}
	if err := json.Unmarshal(o.Data, &r); err != nil {
		return r, segment.Damaged(s.DB.Path(o.Version), "%v", err)
	}
	if r.Name == "" {
		return r, segment.Damaged(s.DB.Path(o.Version), "it names no peer")
	}
	return r, nil
}

func (s *Set) read(ctx context.Context, name string) (record, error) {
	key, err := keyOf(name)
	if err != nil {
		return record{}, err
	}
	o, err := s.Fetch(ctx, key)
	if err != nil {
		return record{}, err
	}
	return s.decode(o)
}

func (s *Set) records(ctx context.Context) ([]record, error) {
	found, err := s.DB.FetchPrefix(ctx, s.Class, segment.PeersFolder)
	records := make([]record, len(found))
	for i := 0; i < len(found) && err == nil; i++ {
		records[i], err = s.decode(found[i])
	}
	return records, err
}

// save replaces the version that r was read from. It may use the reserve, because a full disk is freed by a trim,
// which waits for these records.
func (s *Set) save(ctx context.Context, r *record) error {
	key, err := keyOf(r.Name)
	if err != nil {
		return err
	}
	var b persist.Batch
	if err := s.StoreJSON(&b, key, r, persist.IfVersion(r.version), persist.UseReserve()); err != nil {
		return err
	}
	return s.Commit(ctx, nil, &b)
}

// update changes a peer's record, and writes it if it differs.
func (s *Set) update(ctx context.Context, name string, change func(*record)) error {
	for {
		old, err := s.read(ctx, name)
		if err != nil {
			return err
		}
		next := old
		next.Name = name
		change(&next)
		if reflect.DeepEqual(old, next) {
			return nil
		}
		if err := s.save(ctx, &next); !errors.Is(err, persist.ErrConflict) {
			return err
		}
	}
}

// Received returns how far this journal has merged a peer's.
func (s *Set) Received(ctx context.Context, name string) (Point, error) {
	r, err := s.read(ctx, name)
	return r.point(), err
}

// Acknowledge records how far a peer has read. A stale point counts as the beginning.
func (s *Set) Acknowledge(ctx context.Context, name string, p Point) error {
	at, ok, err := s.locate(ctx, p)
	if err != nil {
		return err
	}
	if !ok {
		p = ""
	}
	return s.update(ctx, name, func(r *record) { r.Sent = &sent{p.withoutGap(), at.position, at.entries} })
}

// Forget deletes a peer's record, except for its gap.
func (s *Set) Forget(ctx context.Context, name string) error {
	key, err := keyOf(name)
	if err != nil {
		return err
	}
	r, err := s.read(ctx, name)
	if err != nil && !errors.Is(err, persist.ErrDamaged) {
		return err
	}
	if err == nil && r.Lacking > 0 {
		return s.update(ctx, name, func(r *record) { r.Received, r.Sent = "", nil })
	}
	s.Wrote.Store(true)
	_, err = s.DB.Delete(ctx, s.Class, key)
	if errors.Is(err, persist.ErrNotFound) {
		return fmt.Errorf("peer %q: %w", name, persist.ErrNotFound)
	}
	return err
}

// Progress says how far a peer has read.
type Progress struct {
	Name     string `json:"name"`
	Position int64  `json:"position"`
}

// Readers returns the peers that read this journal.
func (s *Set) Readers(ctx context.Context) (readers []Progress, err error) {
	records, err := s.records(ctx)
	if err != nil {
		return nil, err
	}
	for _, r := range records {
		if r.Sent == nil {
			continue
		}
		position, err := s.verified(ctx, r.Sent)
		if err != nil {
			return nil, err
		}
		readers = append(readers, Progress{r.Name, position})
	}
	return readers, nil
}

// verified returns the position that a peer has reached, or 0 if the entries before it have changed.
func (s *Set) verified(ctx context.Context, at *sent) (position int64, err error) {
	err = s.WithView(ctx, func(v *segment.View) error {
		ok, err := place{position: at.Position, entries: at.Checksum}.isIn(ctx, v)
		position = 0
		if ok || at.Position < v.Trimmed.Through {
			position = at.Position
		}
		return err
	})
	return position, err
}

// KeepPoints calls erase, and then gives the peers' points the checksums that the erasure left. Without that
// they would be stale, and every peer would be sent the whole journal again. That is also all that a failure
// here costs, so it is only logged.
func (s *Set) KeepPoints(ctx context.Context, erase func()) {
	records, err := s.records(ctx)
	var valid []record
	for i := 0; i < len(records) && err == nil; i++ {
		if at := records[i].Sent; at != nil {
			var position int64
			position, err = s.verified(ctx, at)
			if position > 0 {
				valid = append(valid, records[i])
			}
		}
	}
	erase()
	for _, r := range valid {
		sum, failure := s.ChecksumThrough(ctx, r.Sent.Position)
		if failure == nil && sum != r.Sent.Checksum {
			r.Sent.Checksum = sum
			failure = s.save(ctx, &r)
		}
		err = errors.Join(err, failure)
	}
	if err != nil {
		s.DB.Logger().Warn("journal: after an erasure, a peer may be sent all entries again", "class", s.Class, "error", err)
	}
}
