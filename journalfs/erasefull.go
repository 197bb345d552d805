package journalfs

import (
	"context"
	"slices"

	"github.com/fsjournal/fsjournal/persist"
)

// keepReserve has the store hold back the room that one step of an erasure takes
// on a full disk. A failure is logged, since it does not stop the caller's work.
func (j *Journal) keepReserve(v *view) {
	const (
		block         = 4096
		otherFiles    = 8 * block // the manifest, a checkpoint, locks and folders
		indexPerEntry = 48
		digestLine    = 2*int64(len(digest{})) + 1
		perEntry      = indexPerEntry + digestLine
		manifestRow   = 128
		roundTo       = 128 << 10 // so that few appends change it
	)
	var size int64
	for _, p := range v.Packs {
		size = max(size, p.Bytes+int64(p.Entries)*perEntry)
	}
	for _, r := range v.recent {
		size += int64(len(r.Data)) + int64(len(r.entries))*perEntry + block // the block is for its tombstone
	}
	size += int64(v.Erased)*digestLine + int64(len(v.Packs))*manifestRow + otherFiles
	size += roundTo - size%roundTo
	if size <= j.reserved.Load() || j.db.ReadOnly() {
		return
	}
	j.reserved.Store(size)
	if err := j.db.Reserve(size); err != nil {
		j.db.Logger().Warn("journal: cannot reserve room for an erasure", "class", j.class, "error", err)
	}
}

// eraseInSteps erases on a disk that has no room for all the new packs at once.
// It rewrites the recent files and then one pack at a time, each in a commit of
// its own, and frees the old file before it writes the next.
//
// It goes from the newest entries to the oldest while appends wait, so that no
// cancellation outlives its activity.
func (e *erasure) eraseInSteps(ctx context.Context) (total Erased, err error) {
	j := e.j
	appends, err := j.db.Lock(ctx, j.class, manifestKey)
	if err != nil {
		return total, err
	}
	defer j.unlock(appends)
	v, err := j.reload(ctx)
	if err != nil {
		return total, err
	}
	if err := j.deleteStaged(ctx, v); err != nil {
		return total, err
	}
	e.useReserve = true
	for _, p := range slices.Backward(append(slices.Clone(v.packs), nil)) { // nil stands for the recent files
		if p != nil {
			if named, err := e.isNamedIn(ctx, p); err != nil {
				return total, err
			} else if !named {
				continue
			}
		}
		if err := j.purge(ctx, j.class); err != nil {
			return total, err
		}
		erased, err := e.step(ctx, appends, p)
		if err != nil {
			return total, err
		}
		total.add(erased)
	}
	return total, j.purge(ctx, j.class)
}

func (e *erasure) step(ctx context.Context, appends *persist.Lock, p *pack) (Erased, error) {
	v, err := e.j.reload(ctx)
	if err != nil {
		return Erased{}, err
	}
	e.begin(v)
	if p != nil {
		if e.packs[p.packInfo], err = e.stage(ctx, v, p); err != nil {
			return Erased{}, err
		}
	}
	return e.commit(ctx, appends, v)
}
