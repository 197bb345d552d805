package writer

import (
	"context"
	"errors"
	"slices"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
	"github.com/fsjournal/fsjournal/persist"
)

// Erase removes a member from the entries. Superseded files remain until they are purged.
func (pk *Packer) Erase(ctx context.Context, member string) (Erased, error) {
	maintenance, err := pk.DB.Lock(ctx, pk.Class, segment.MaintenanceKey)
	if err != nil {
		return Erased{}, err
	}
	defer pk.Unlock(maintenance)
	// This lists the folders again, so that a file just copied into one is not missed.
	if _, err := pk.DB.FetchLatest(ctx, pk.Class, segment.PacksFolder+segment.PackName(0, 0, 0), segment.RecentKey(0)); err != nil {
		return Erased{}, err
	}
	e := &erasure{Packer: pk, member: member}
	erased, err := e.eraseAtOnce(ctx)
	if vfs.IsFull(err) {
		return e.eraseInSteps(ctx)
	}
	return erased, err
}

// eraseAtOnce erases in one commit, so that no reader sees a partial erasure.
func (e *erasure) eraseAtOnce(ctx context.Context) (Erased, error) {
	v, err := e.deleteStaged(ctx)
	if err != nil {
		return Erased{}, err
	}
	e.begin(v)

	// Most packs are rewritten while others continue to record.
	if err := e.WithView(ctx, func(v *segment.View) error { return e.stagePacks(ctx, v) }); err != nil {
		return Erased{}, err
	}
	// Block appends for the rest, or the commit might never succeed on a busy journal.
	appends, err := e.DB.Lock(ctx, e.Class, segment.ManifestKey)
	if err != nil {
		return Erased{}, err
	}
	defer e.Unlock(appends)
	var erased Erased
	err = e.WithView(ctx, func(v *segment.View) (err error) {
		// A pack that was copied back by hand would keep the member.
		if err := e.CheckListed(ctx, v); err != nil {
			return err
		}
		if err := e.stagePacks(ctx, v); err != nil {
			return err
		}
		erased, err = e.install(ctx, appends, v)
		if errors.Is(err, persist.ErrConflict) {
			return &segment.StaleError{Cause: err}
		}
		return err
	})
	return erased, err
}

// eraseInSteps erases on a disk that has no room for all the new packs at once.
// It rewrites the recent files and then one pack at a time, each in a commit of
// its own, and frees the old file before it writes the next.
//
// It goes from the newest entries to the oldest while appends wait, so that no
// cancellation outlives its activity.
func (e *erasure) eraseInSteps(ctx context.Context) (total Erased, err error) {
	appends, err := e.DB.Lock(ctx, e.Class, segment.ManifestKey)
	if err != nil {
		return total, err
	}
	defer e.Unlock(appends)
	v, err := e.deleteStaged(ctx)
	if err != nil {
		return total, err
	}
	if err := e.CheckListed(ctx, v); err != nil {
		return total, err
	}
	e.opts = []persist.WriteOption{persist.UseReserve()}
	for _, p := range slices.Backward(append(slices.Clone(v.PackFiles), nil)) { // nil stands for the recent files
		if p != nil {
			named, err := p.Mentions(ctx, e.member)
			if err != nil {
				return total, err
			}
			if !named {
				continue
			}
		}
		if err := e.Purge(ctx); err != nil {
			return total, err
		}
		erased, err := e.step(ctx, appends, p)
		if err != nil {
			return total, err
		}
		total.add(erased)
	}
	// The caller's own purge reports copies, once the projections' state is gone too.
	return total, vfs.Ignore(e.Purge(ctx), persist.ErrCopies)
}

func (e *erasure) step(ctx context.Context, appends *persist.Lock, p *segment.Pack) (Erased, error) {
	v, err := e.Reload(ctx)
	if err != nil {
		return Erased{}, err
	}
	e.begin(v)
	if p != nil {
		if e.packs[p.PackInfo], err = e.stage(ctx, v, p); err != nil {
			return Erased{}, err
		}
	}
	return e.install(ctx, appends, v)
}
