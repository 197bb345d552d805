package journalfs

import (
	"context"
	"encoding/json"
	"time"

	"github.com/fsjournal/fsjournal/journalfs/internal/projection"
)

// Projection derives state from the entries that match a filter, in order. Its [State] commits together with
// its checkpoint, so each entry counts exactly once there. Effects elsewhere happen at least once.
//
//	Name      string // 1 to 64 of a-z0-9_.- with a letter first
//	Version   int    // raise it whenever Apply changes
//	Filter    Filter // may not set After, Reverse or Limit
//	Apply     func(ctx context.Context, s *State, e Entry) error
//	Reset     func(ctx context.Context, s *State, since time.Time) error
//	BatchSize int    // the most entries per commit; 0 commits after a second, or when the changes grow large
//	SkipTrimmed bool // build the state from the entries that remain, and do not fail with ErrTrimmed
//
// A higher Version, a new Filter or a change of entries already applied causes a rebuild. A lower Version, or
// a Filter that was replaced at the same Version, fails with [ErrInvalidArgument]; [Journal.Rebuild] rolls back.
//
// Apply takes one entry, which may be a cancellation. If it fails, its changes to the State for that entry
// are dropped. It may record activities, but must not erase or run its own projection.
//
// Reset begins a rebuild by undoing the activities that occurred at or after since. For the zero Time it
// undoes all, and s is already empty. It may be nil if all state is in the State; rebuilds are then complete.
type Projection = projection.Projection

// State is a projection's own keys, with values stored as JSON. It reads its own writes. It is valid only
// during the call of Apply or Reset that received it, and is not safe for concurrent use. Its methods are:
//
//	Get(ctx, key string, into any) (bool, error) // decodes into a pointer, which a missing key leaves alone
//	Put(key string, value any) error             // refuses what the store would refuse as JSON
//	Delete(key string) error                     // a missing key is no error
//	Keys(ctx, prefix string) ([]string, error)   // in byte order
type State = projection.State

// Status describes the journal and its projections.
//
//	LastPosition int64
//	Entries      int64 // fewer than LastPosition if an erasure, an import or a trim left gaps
//	Projections  []ProjectionStatus
//	TrimmedThrough int64 // 0 if the journal was never trimmed
//	Peers []PeerStatus
//	Gaps  []Gap
type Status = projection.Status

// ProjectionStatus describes one projection's checkpoint.
//
//	Name         string
//	Position     int64 // during a rebuild, how far that has come
//	Lag          int64 // positions still to pass
//	UpdatedAt    time.Time
//	Rebuilding   bool
//	NeedsRebuild bool // entries that it has passed were erased or changed, or it is marked for a rebuild
type ProjectionStatus = projection.Progress

// CatchUp applies the entries past a projection's checkpoint, up to at least
// the present last one. It first finishes a rebuild that was interrupted, or
// that an erasure or a change calls for. One caller at a time runs a projection,
// across processes; the others wait. A failure of Apply is a [ProjectionError].
//
// A projection that has applied entries, and has neither a Reset nor state in the
// store, starts again only for a higher Version. After other changes it goes on,
// and [Journal.Status] says that it needs a rebuild.
func (j *Journal) CatchUp(ctx context.Context, p Projection) error {
	return j.projections.CatchUp(ctx, p)
}

// Rebuild resets a projection and applies again the activities that occurred at
// or after since, or all for the zero Time, along with any that it had not yet
// seen. Readers get the old state until the new is complete. If it is
// interrupted, [Journal.CatchUp] resumes it, and Rebuild starts it over.
func (j *Journal) Rebuild(ctx context.Context, p Projection, since time.Time) error {
	return j.projections.Rebuild(ctx, p, since)
}

// LiveProjections catches projections up, and from then on keeps them current:
// each call that records or cancels through this Journal, even a duplicate,
// brings them up to its entry before it returns. It reports an [ObserverError]
// if one whose filter matches the entry could not apply it. It does not wait for a
// projection that another caller is rebuilding.
//
// If a name is given twice or is live already, none of them becomes live.
// Otherwise they stay live even if this first catch-up fails.
func (j *Journal) LiveProjections(ctx context.Context, projections ...Projection) error {
	return j.projections.LiveProjections(ctx, projections...)
}

// GetState reads a key of a projection's [State] from outside it. It sees only committed batches, and
// never a rebuild in progress. It may return [ErrNeedsRebuild].
func (j *Journal) GetState(ctx context.Context, name, key string, into any) (bool, error) {
	return j.projections.GetState(ctx, name, key, into)
}

// ListState returns, as of one moment, the values of a projection's keys that
// start with a prefix. It may return [ErrNeedsRebuild].
func (j *Journal) ListState(ctx context.Context, name, prefix string) (map[string]json.RawMessage, error) {
	return j.projections.ListState(ctx, name, prefix)
}

// Status returns the last position, and every projection that has a
// checkpoint, in order of name.
func (j *Journal) Status(ctx context.Context) (Status, error) {
	status, err := j.projections.Status(ctx)
	if err == nil {
		status.Peers, err = j.peers.Readers(ctx)
	}
	if err == nil {
		status.Gaps, err = j.peers.Gaps(ctx)
	}
	return status, err
}

// SetCheckpoint declares that a projection has applied all entries up to a
// position and needs no rebuild, as when its state lives in a database that the
// journal was moved from. The projection need not have run yet. One with state
// in the store is refused, since entries would then count twice or not at all.
func (j *Journal) SetCheckpoint(ctx context.Context, name string, position int64) error {
	return j.projections.SetCheckpoint(ctx, name, position)
}
