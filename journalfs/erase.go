package journalfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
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
// that a late retry gets [ErrErased]. So does one of the member, with the time, so that
// imports and merges can refuse entries that other journals recorded until then.
//
// Projections' state in the store is built again: at once for live projections,
// and otherwise by the next catch-up, being unreadable until then. [Journal.Status]
// marks projections that keep state elsewhere as needing a rebuild. State that would need trimmed
// entries is kept, and the erasure fails with [ErrStateKept] once it has done all else.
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
// It does not erase backups, archives, the application's own classes, or the
// member's name inside another member's key or context.
func (j *Journal) Erase(ctx context.Context, member string) (Erased, error) {
	if err := entry.CheckReference(entry.FieldMember, member); err != nil {
		return Erased{}, err
	}
	var erased Erased
	var err error
	j.peers.KeepPoints(ctx, func() { erased, err = j.writer.Erase(ctx, member) })
	if err != nil {
		return erased, explainUnfinished(err, "some of the member's entries may have left the journal")
	}
	return erased, explainUnfinished(j.finishErasure(ctx, member), "the member's entries have left the journal for good")
}

// eraseMarked applies the erasures of another journal. The warning is what [Journal.Erase] reports once the entries
// are gone.
func (j *Journal) eraseMarked(ctx context.Context, marks []segment.Mark) (erased Erased, warning, err error) {
	if err := j.rememberCopiesAhead(ctx, marks); err != nil {
		return erased, nil, err
	}
	var members []string
	j.peers.KeepPoints(ctx, func() { erased, members, err = j.writer.EraseMarked(ctx, marks) })
	if err != nil {
		return erased, nil, err
	}
	v, err := j.store.Current(ctx)
	if err != nil || !v.Erasing {
		return erased, nil, err
	}
	err = j.finishErasure(ctx, members...)
	if err := j.writer.RememberCopies(ctx, err); err != nil {
		return erased, nil, err
	}
	if _, observed := errors.AsType[*ObserverError](err); err == nil || observed {
		err = cmp.Or(j.writer.CheckRememberedCopies(ctx), err)
	}
	if awaitsPerson(err) {
		return erased, fmt.Errorf("another journal's erasure has been applied, but is not finished: %w", err), nil
	}
	if _, ok := errors.AsType[*ObserverError](err); err != nil && !ok {
		return erased, nil, err
	}
	return erased, err, j.writer.EndErasing(ctx, v.Erasures)
}

// rememberCopiesAhead looks for copies while the entries still name the members. After a crash that
// follows their removal, nothing would.
func (j *Journal) rememberCopiesAhead(ctx context.Context, marks []segment.Mark) error {
	if len(marks) == 0 {
		return nil
	}
	_, members, err := j.writer.FindMarked(ctx, marks)
	if err != nil || len(members) == 0 {
		return err
	}
	stored, _, err := j.projections.DropStaleState(ctx)
	if err == nil {
		err = writer.CheckForCopies(ctx, j.store.Keyspace, members, stored)
	}
	if errors.Is(err, persist.ErrCopies) {
		return j.writer.RememberCopies(ctx, err)
	}
	return err
}

// awaitsPerson reports whether an erasure has left something that only a person may remove.
func awaitsPerson(err error) bool {
	return errors.Is(err, persist.ErrCopies) || errors.Is(err, ErrStateKept)
}

// explainUnfinished adds to such an error how far the erasure has come.
func explainUnfinished(err error, progress string) error {
	if !awaitsPerson(err) {
		return err
	}
	return fmt.Errorf("%s, but the erasure is not finished and must be run again: %w", progress, err)
}

// finishErasure removes members from the projections' state and from superseded files.
func (j *Journal) finishErasure(ctx context.Context, members ...string) error {
	defer j.writer.RequestPacking()
	// A projection that fails must not keep the member's data in the store.
	observerErr := j.projections.CatchUpLive(ctx)
	stored, kept, err := j.projections.DropStaleState(ctx)
	if err == nil {
		err = errors.Join(j.store.Purge(ctx), j.projections.StateKeys.Purge(ctx))
	}
	if err == nil || errors.Is(err, persist.ErrCopies) {
		err = errors.Join(err, writer.CheckForCopies(ctx, j.store.Keyspace, members, stored))
	}
	if err == nil || errors.Is(err, persist.ErrCopies) {
		for _, name := range kept {
			err = errors.Join(err, fmt.Errorf("projection %s: %w; remove the member from it with ReviseState, build it from what remains with SkipTrimmed, "+
				"or delete it by 'fsjournal journal projection drop %[1]s'", name, ErrStateKept))
		}
	}
	if err == nil && observerErr != nil {
		return &ObserverError{afterErasure{observerErr}}
	}
	return err
}

// ReviseState finishes an erasure for a projection whose state was kept; see [ErrStateKept]. The function must
// remove the erased members from the state. Its erasedAt gives the time of a member's last erasure, or the zero
// Time, which matters because an erasure from another journal does not name its member.
//
// The changes commit together. The state then counts as up to date with every erasure, and its earlier
// versions are purged. If the call is interrupted, make it again.
func (j *Journal) ReviseState(ctx context.Context, name string, revise func(s *State, erasedAt func(member string) time.Time) error) error {
	return j.projections.ReviseState(ctx, name, revise)
}

// ForgetProjection deletes a projection's state and checkpoint for good, so that neither a trim nor an erasure
// waits for it. An unknown name is [ErrNotFound]. If the call is interrupted, make it again.
func (j *Journal) ForgetProjection(ctx context.Context, name string) error {
	return j.projections.Forget(ctx, name)
}
