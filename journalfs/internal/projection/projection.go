package projection

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
)

// Projection derives state from the entries that match a filter.
type Projection struct {
	Name        string
	Version     int
	Filter      entry.Filter
	Apply       func(ctx context.Context, s *State, e entry.Entry) error
	Reset       func(ctx context.Context, s *State, since time.Time) error
	BatchSize   int
	SkipTrimmed bool
}

func (p *Projection) compile() (entry.Query, error) {
	if err := checkProjectionName(p.Name); err != nil {
		return entry.Query{}, err
	}
	if p.Apply == nil || p.BatchSize < 0 {
		return entry.Query{}, entry.BadArgument("projection %s needs an Apply, and a BatchSize that is not negative", p.Name)
	}
	if p.Filter.After != 0 || p.Filter.Reverse || p.Filter.Limit != 0 {
		return entry.Query{}, entry.BadArgument("the filter of projection %s sets After, Reverse or Limit", p.Name)
	}
	return entry.Compile(p.Filter)
}

func checkProjectionName(name string) error {
	if !entry.IsName(name) {
		return entry.BadArgument("the projection name %.70q %s", name, entry.NameRule)
	}
	return nil
}

// Error means that a projection could not apply an entry.
type Error struct {
	Name     string
	Position int64
	Err      error
}

func (e *Error) Error() string {
	return fmt.Sprintf("projection %s at position %d: %v", e.Name, e.Position, e.Err)
}

// Unwrap returns what Apply returned.
func (e *Error) Unwrap() error { return e.Err }

// definition identifies the code and filter that produced a projection's state.
type definition struct {
	Version int `json:"version,omitempty"`
	// Filter is a hash, since a filter may name a member who is later erased.
	// It is zero if the filter is not known.
	Filter uint64 `json:"filter,omitempty,string"`
}

func definitionOf(p *Projection, q *entry.Query) definition {
	verbs := slices.Compact(slices.Sorted(slices.Values(q.Verbs)))
	if slices.Contains(verbs, "*") {
		verbs = nil
	}
	text := fmt.Sprintf("%q %q %q %d %d", q.Member, q.Object, verbs, max(q.Since, 0), q.Until)
	return definition{Version: p.Version, Filter: xxhash.Sum64String(text)}
}

// liveProjection is a projection that every Record and Cancel advances.
type liveProjection struct {
	Projection
	query entry.Query
}
