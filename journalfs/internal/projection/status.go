package projection

import (
	"context"
	"time"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/peer"
)

// Status describes the journal and its projections.
type Status struct {
	LastPosition   int64           `json:"last_position"`
	Entries        int64           `json:"entries"`
	Projections    []Progress      `json:"projections"`
	TrimmedThrough int64           `json:"trimmed_through,omitempty"`
	Peers          []peer.Progress `json:"peers,omitempty"`
	Gaps           []peer.Gap      `json:"gaps,omitempty"`
}

// Progress is one projection's checkpoint.
type Progress struct {
	Name         string    `json:"name"`
	Position     int64     `json:"position"`
	Lag          int64     `json:"lag"`
	UpdatedAt    time.Time `json:"updated_at"`
	Rebuilding   bool      `json:"rebuilding"`
	NeedsRebuild bool      `json:"needs_rebuild"`
}

// Status reads every checkpoint.
func (ps *Set) Status(ctx context.Context) (Status, error) {
	var checkpoints []checkpoint
	for c, err := range ps.Checkpoints(ctx) {
		if err != nil {
			return Status{}, err
		}
		checkpoints = append(checkpoints, c)
	}
	v, err := ps.Current(ctx) // last, so that no checkpoint is ahead of it
	if err != nil {
		return Status{}, err
	}
	status := Status{LastPosition: v.Last(), Entries: v.Count(), TrimmedThrough: v.Trimmed.Through, Projections: []Progress{}}
	for _, c := range checkpoints {
		at := c.Building()
		changed, err := ps.entriesChanged(ctx, &c)
		if err != nil {
			return Status{}, err
		}
		status.Projections = append(status.Projections, Progress{
			Name: c.Name, Position: at.Position, Lag: max(0, v.Last()-at.Position), UpdatedAt: c.UpdatedAt,
			Rebuilding: c.Rebuild != nil, NeedsRebuild: changed || c.Marked || at.Outdated || at.Erasures != v.Erasures,
		})
	}
	return status, nil
}

// Lacking describes the projections that still need an entry at or before a position. One whose state awaits a
// rebuild needs them all, and so does one that could not do without them after an erasure.
func (ps *Set) Lacking(ctx context.Context, position int64) (names []string, err error) {
	for c, err := range ps.Checkpoints(ctx) {
		if err != nil {
			return nil, err
		}
		v, err := ps.Current(ctx)
		if err != nil {
			return nil, err
		}
		changed, err := ps.entriesChanged(ctx, &c)
		if err != nil {
			return nil, err
		}
		if at := c.Building(); at.Position < position || changed || c.Marked || c.Stored && at.Erasures != v.Erasures {
			names = append(names, "projection "+c.Name)
		} else if c.Stored && !c.SkipTrimmed {
			names = append(names, "projection "+c.Name+", which lacks SkipTrimmed and could not build its state again after an erasure")
		}
	}
	return names, nil
}

// SetCheckpoint declares a projection's position.
func (ps *Set) SetCheckpoint(ctx context.Context, name string, position int64) error {
	if err := checkProjectionName(name); err != nil {
		return err
	}
	v, err := ps.Current(ctx)
	if err != nil {
		return err
	}
	if position < 0 || position > v.Last() {
		return entry.BadArgument("position %d is not from 0 to the journal's last, %d", position, v.Last())
	}
	return ps.withCheckpoint(ctx, name, 0, func(c *lockedCheckpoint) error {
		if c.Stored {
			return entry.BadArgument("projection %s keeps its state in the store; rebuild it instead", name)
		}
		checksum, err := ps.ChecksumThrough(ctx, position)
		if err != nil {
			return err
		}
		c.progress = progress{Position: position, Generation: c.Generation, Erasures: v.Erasures, Checksum: checksum, Declared: true}
		c.Rebuild, c.Replaced, c.Unused, c.Marked = nil, nil, false, false
		return c.save(ctx, nil)
	})
}
