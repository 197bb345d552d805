package journalfs

import (
	"context"
	"errors"
	"fmt"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/writer"
	"github.com/fsjournal/fsjournal/persist"
)

// Erased counts what [Journal.Erase] changed, in two int64 fields. Removed counts the member's own entries,
// cancellations included. Cleared counts other members' entries whose object was the member.
type Erased = writer.Erased

// Erase removes a member's entries, and clears the object of other entries that
// point at the member. When it returns nil, neither the journal nor a copy in
// the store holds what was removed.
//
// If it is interrupted, calling it again finishes the work.
//
// Other positions stay as they are. A salted digest of each key remains, so
// that a late retry gets [ErrErased].
//
// Projections' state in the store is built again: at once for live projections,
// and otherwise by the next catch-up, being unreadable until then. [Journal.Status]
// marks projections that keep state elsewhere as needing a rebuild.
//
// It deletes no file that a person left in the store. If one may hold the member,
// it fails with [persist.ErrCopies] and names the file; remove that, and erase again.
// The error says whether the entries have left the journal.
//
// An [ObserverError] means that the erasure is complete, but a live projection failed.
//
// On a full disk it takes effect pack by pack, and recording waits. Until it has
// finished, an activity of the member's that was cancelled may count again.
//
// It does not erase backups, other journals, the application's own classes, or the
// member's name inside another member's key or context.
func (j *Journal) Erase(ctx context.Context, member string) (Erased, error) {
	if err := entry.CheckReference(entry.FieldMember, member); err != nil {
		return Erased{}, err
	}
	erased, err := j.writer.Erase(ctx, member)
	if err != nil {
		return erased, explainCopies(err, "some of the member's entries may have left the journal")
	}
	return erased, explainCopies(j.finishErasure(ctx, member), "the member's entries have left the journal for good")
}

// explainCopies adds to an ErrCopies how far the erasure has come.
func explainCopies(err error, progress string) error {
	if !errors.Is(err, persist.ErrCopies) {
		return err
	}
	return fmt.Errorf("%s, but the erasure is not finished and must be run again: %w", progress, err)
}

// finishErasure removes the member from the projections' state and from superseded files.
func (j *Journal) finishErasure(ctx context.Context, member string) error {
	defer j.writer.RequestPacking()
	// A projection that fails must not keep the member's data in the store.
	observerErr := j.projections.CatchUpLive(ctx)
	stored, err := j.projections.DropStaleState(ctx)
	if err == nil {
		err = errors.Join(j.store.Purge(ctx), j.projections.StateKeys.Purge(ctx))
	}
	if err == nil {
		err = writer.CheckForCopies(ctx, j.store.Keyspace, member, stored)
	}
	if err == nil && observerErr != nil {
		return &ObserverError{afterErasure{observerErr}}
	}
	return err
}
