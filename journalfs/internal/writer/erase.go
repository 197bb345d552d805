package writer

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
	"github.com/fsjournal/fsjournal/persist"
)

// Erase removes a member from the entries. Superseded files remain until they are purged.
func (w *Writer) Erase(ctx context.Context, member string) (Erased, error) {
	now := min(max(1, w.rules.Clock().Unix()), entry.MaxUnix)
	return (&erasure{Packer: w.Packer, member: member, time: now, members: map[string]bool{}}).run(ctx)
}

// EraseMarked adds another journal's marks, and removes the entries that they cover. It returns the members that
// it found. Until [Packer.EndErasing], the manifest says that the erasure is not finished.
func (pk *Packer) EraseMarked(ctx context.Context, marks []segment.Mark) (Erased, []string, error) {
	e := &erasure{Packer: pk, marks: marks, members: map[string]bool{}}
	erased, err := e.run(ctx)
	return erased, slices.Sorted(maps.Keys(e.members)), err
}

// EndErasing records that the erasures up to a count are finished.
func (pk *Packer) EndErasing(ctx context.Context, erasures int64) error {
	for {
		v, err := pk.Current(ctx)
		if err != nil || !v.Erasing || v.Erasures != erasures {
			return err
		}
		var b persist.Batch
		m := v.Manifest
		m.Erasing, m.Copies = false, nil
		if err := pk.storeManifest(&b, m, persist.IfVersion(v.ManifestFile.Version), persist.UseReserve()); err != nil {
			return err
		}
		if err := pk.ignoreLostRace(ctx, v, pk.Commit(ctx, nil, &b)); err != nil {
			return err
		}
	}
}

// FindMarked is the dry run of [Packer.EraseMarked].
func (pk *Packer) FindMarked(ctx context.Context, marks []segment.Mark) (erased Erased, members []string, err error) {
	e := &erasure{Packer: pk, marks: marks, members: map[string]bool{}}
	err = pk.WithView(ctx, func(v *segment.View) error {
		if err := e.begin(v); err != nil {
			return err
		}
		var r rewrite
		err := e.filter(ctx, v, &r, func(fn func(*entry.Entry)) error {
			return v.Scan(ctx, new(entry.All()), func(each *entry.Entry) error { fn(each); return nil })
		}, func(*entry.Entry) {})
		erased = r.Erased
		return err
	})
	return erased, slices.Sorted(maps.Keys(e.members)), err
}

func (e *erasure) run(ctx context.Context) (Erased, error) {
	maintenance, err := e.DB.Lock(ctx, e.Class, segment.MaintenanceKey)
	if err != nil {
		return Erased{}, err
	}
	defer e.Unlock(maintenance)
	// This lists the folders again, so that a file just copied into one is not missed.
	if _, err := e.DB.FetchLatest(ctx, e.Class, segment.PacksFolder+segment.PackName(0, 0, 0), segment.RecentKey(0)); err != nil {
		return Erased{}, err
	}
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
	if err := e.begin(v); err != nil {
		return Erased{}, err
	}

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
	if err := e.begin(v); err != nil {
		return total, err
	}
	e.opts = []persist.WriteOption{persist.UseReserve()}
	for _, p := range slices.Backward(append(slices.Clone(v.PackFiles), nil)) { // nil stands for the recent files
		if p != nil {
			var named bool
			err := e.WithView(ctx, func(v *segment.View) (err error) {
				named, err = e.affects(ctx, v, p)
				return err
			})
			if err != nil {
				return total, err
			}
			if !named {
				continue
			}
		}
		if err := ignoreFull(e.Purge(ctx)); err != nil {
			return total, err
		}
		erased, err := e.step(ctx, appends, p)
		if err != nil {
			return total, err
		}
		total.add(erased)
	}
	// The caller's own purge reports copies, once the projections' state is gone too.
	return total, e.purgeOwn(ctx)
}

func (e *erasure) step(ctx context.Context, appends *persist.Lock, p *segment.Pack) (Erased, error) {
	v, err := e.Reload(ctx)
	if err != nil {
		return Erased{}, err
	}
	if err := e.begin(v); err != nil {
		return Erased{}, err
	}
	if p != nil {
		if e.packs[p.PackInfo], err = e.stage(ctx, v, p); err != nil {
			return Erased{}, err
		}
	}
	return e.install(ctx, appends, v)
}
