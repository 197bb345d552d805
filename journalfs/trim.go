package journalfs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/journalfs/internal/archive"
	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
	"github.com/fsjournal/fsjournal/persist"
)

// TrimOptions says which entries [Journal.Trim] drops. Exactly one of Before and Through must be set.
type TrimOptions struct {
	// Before drops the oldest entries, up to the first that occurred at or after this time.
	Before time.Time
	// Through drops the entries up to and including this position.
	Through int64
	// Archive names a file that gets the entries as JSON Lines. It is durable before any is dropped. If the file
	// exists, it must end in those entries, as it does after an interrupted trim. It is never overwritten.
	Archive string
	// Force drops entries that a projection or a peer still needs. They will never get them.
	Force bool
	// DryRun counts and checks, but writes nothing.
	DryRun bool
}

// Trimmed is the outcome of a trim.
type Trimmed struct {
	Entries int64 `json:"entries"` // how many this call dropped
	Through int64 `json:"through"` // the journal has no entry at or before this position
}

// ErrStillNeeded means that a projection or a peer lacks entries that a trim would drop.
var ErrStillNeeded = errors.New("the entries are still needed")

// Trim drops the oldest entries and frees their space, also on a full disk. If it is interrupted, the journal is
// trimmed through some earlier position, and calling it again finishes the work. It waits for open views.
//
// A digest of each key remains, so a retry or an import of a trimmed entry is still a duplicate. Whatever would
// need the entry itself fails with [ErrTrimmed]: totals that might include it, a follower that has not passed it,
// cancelling it, and building a projection from the beginning. An erasure builds projections' state again, so a
// projection with state in the store needs every entry, unless it has SkipTrimmed.
func (j *Journal) Trim(ctx context.Context, opts TrimOptions) (Trimmed, error) {
	if opts.Through < 0 || opts.Before.IsZero() == (opts.Through == 0) {
		return Trimmed{}, entry.BadArgument("a trim needs either a time or a position above 0")
	}
	if !opts.DryRun {
		if j.store.DB.ReadOnly() {
			return Trimmed{}, persist.ErrReadOnly
		}
		// This keeps erasures out, so that the archive holds exactly what is dropped.
		maintenance, err := j.store.DB.Lock(ctx, j.store.Class, segment.MaintenanceKey)
		if err != nil {
			return Trimmed{}, err
		}
		defer j.store.Unlock(maintenance)
	}
	plan, err := j.planTrim(ctx, &opts)
	if err != nil {
		return Trimmed{}, err
	}
	allow := func() error {
		if opts.Force || plan.Entries == 0 {
			return nil
		}
		return j.checkNotNeeded(ctx, plan.Through)
	}
	if err := allow(); err != nil {
		return Trimmed{}, err
	}
	if opts.DryRun {
		return plan, nil
	}
	if opts.Archive != "" && plan.Entries > 0 {
		if err := j.archive(ctx, opts.Archive, plan.Through); err != nil {
			return Trimmed{}, fmt.Errorf("nothing was trimmed: %w", err)
		}
	}
	var done Trimmed
	done.Entries, done.Through, err = j.writer.Trim(ctx, plan.Through, allow)
	return done, err
}

// TrimmedThrough returns the position through which the journal has been trimmed, or 0. As a filter's After, it
// selects all that remains.
func (j *Journal) TrimmedThrough(ctx context.Context) (int64, error) {
	v, err := j.store.Current(ctx)
	if err != nil {
		return 0, err
	}
	return v.Trimmed.Through, nil
}

// planTrim returns what a trim would do.
func (j *Journal) planTrim(ctx context.Context, opts *TrimOptions) (plan Trimmed, err error) {
	err = j.store.WithView(ctx, func(v *segment.View) (err error) {
		plan.Through = opts.Through
		if plan.Through > v.Last() {
			return entry.BadArgument("position %d is past the journal's last, %d", plan.Through, v.Last())
		}
		if !opts.Before.IsZero() {
			later := entry.All()
			later.Since, plan.Through = entry.CeilSecond(opts.Before), v.Last()
			err = v.Scan(ctx, &later, func(e *Entry) error {
				plan.Through = e.Position - 1
				return segment.ErrStop
			})
		}
		if err != nil && !errors.Is(err, segment.ErrStop) {
			return err
		}
		plan.Entries, err = v.CountThrough(ctx, plan.Through)
		if plan.Entries == 0 {
			plan.Through = v.Trimmed.Through
		}
		return err
	})
	return plan, err
}

// checkNotNeeded returns [ErrStillNeeded] if a projection or a peer needs an entry at or before a position.
func (j *Journal) checkNotNeeded(ctx context.Context, through int64) error {
	lacking, err := j.projections.Lacking(ctx, through)
	if err != nil {
		return err
	}
	peers, err := j.peers.Readers(ctx)
	for _, p := range peers {
		if p.Position < through {
			lacking = append(lacking, fmt.Sprintf("peer %q, which has read through position %d", p.Name, p.Position))
		}
	}
	if err != nil || len(lacking) == 0 {
		return err
	}
	return fmt.Errorf("%w by %s", ErrStillNeeded, strings.Join(lacking, " and by "))
}

func (j *Journal) archive(ctx context.Context, path string, through int64) error {
	return archive.Write(path, entry.AppendNote(nil, entry.ArchiveNote, entry.ArchiveStart), func(w io.Writer) error {
		err := Export(w, entries(Filter{}, func(q *entry.Query, emit func(*Entry) error) error {
			q.Through = through
			return j.store.Scan(ctx, q, emit)
		}), JSONLines)
		if err == nil {
			_, err = w.Write(entry.AppendNote(nil, entry.ArchiveNote, entry.ArchiveEnd))
		}
		return err
	})
}
