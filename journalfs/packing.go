package journalfs

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/persist"
)

const (
	// Opening the journal reads every recent file, so these bound that cost.
	maxRecentFiles = 64
	maxRecentBytes = 1 << 20
	// Small packs are merged once they fill half a pack, or number this many.
	maxSmallPacks = 16
	// Whoever holds the maintenance lock for longer is erasing, which packs too.
	maintenanceWait = time.Second
)

func (v *view) packingIsDue() bool {
	size := 0
	for _, r := range v.recent {
		size += len(r.Data)
	}
	return len(v.recent) >= maxRecentFiles || len(v.recent) > 1 && size >= maxRecentBytes
}

func (j *Journal) requestPacking() {
	select {
	case j.packingDue <- struct{}{}:
	default:
	}
}

// packInBackground serves requests until Close, including one made just before:
// a program that records once and exits must still do its share.
func (j *Journal) packInBackground() {
	for {
		select {
		case <-j.packingDue:
		case <-j.life.Done():
			if len(j.packingDue) == 0 {
				return
			}
			<-j.packingDue
		}
		if err := j.pack(context.Background()); err != nil && !errors.Is(err, persist.ErrClosed) {
			j.db.Logger().Error("journal: packing failed, and will be tried again", "class", j.class, "error", err)
			select { // not at every append
			case <-time.After(time.Second):
			case <-j.life.Done():
				return
			}
		}
	}
}

// pack packs recent files and merges small packs until neither is due.
func (j *Journal) pack(ctx context.Context) error {
	lock, err := j.lockWithin(ctx, maintenanceKey, maintenanceWait)
	if lock == nil {
		return err
	}
	defer j.unlock(lock)
	for {
		v, err := j.latestView(ctx)
		if err != nil {
			return err
		}
		j.keepReserve(v)
		// Merging goes first, or busy writers would never leave time for it.
		if from, to := v.mergeable(); from < to {
			err = j.mergePacks(ctx, v, from, to)
		} else if v.packingIsDue() {
			err = j.packSealed(ctx, v)
		} else {
			return nil
		}
		if err != nil {
			if err := j.unlessOvertaken(ctx, v, err); err != nil {
				return err
			}
		}
	}
}

// packSealed packs all the recent files but the newest. No append changes
// those, so it races only with others that replace the manifest.
func (j *Journal) packSealed(ctx context.Context, v *view) error {
	sealed := v.recent[:len(v.recent)-1]
	m := v.manifest
	m.Through, m.Reached = sealed[len(sealed)-1].last(), v.last()
	var b persist.Batch
	b.Check(j.class, manifestKey, persist.IfVersion(v.stored.Version))
	w := packWriter{erasures: v.Erasures, expect: int(m.Through - v.Through)}
	j.packRecent(&b, sealed, w.add)
	m.Packs = slices.Concat(m.Packs, j.storePacks(&b, w.finish()))
	if err := j.storeManifest(&b, m); err != nil {
		return err
	}
	return j.commit(ctx, nil, &b)
}

// mergeable returns a run of small packs that is worth merging, as [from, to).
func (v *view) mergeable() (from, to int) {
	var entries int
	var size int64
	for i, p := range v.Packs {
		if p.Entries >= maxPackEntries/2 || p.Bytes >= maxPackBytes/3 {
			if i-from > 1 { // hemmed in, so they will never have more neighbours
				return from, i
			}
			from, entries, size = i+1, 0, 0
			continue
		}
		entries, size = entries+p.Entries, size+p.Bytes
		if entries >= maxPackEntries/2 || size >= maxPackBytes/3 || i+1-from == maxSmallPacks {
			return from, i + 1
		}
	}
	return 0, 0
}

func (j *Journal) mergePacks(ctx context.Context, v *view, from, to int) error {
	var b persist.Batch
	b.Check(j.class, manifestKey, persist.IfVersion(v.stored.Version))
	w := packWriter{erasures: v.Erasures, expect: int(v.starts[to] - v.starts[from])}
	for _, p := range v.packs[from:to] {
		if err := p.each(w.add); err != nil {
			return err
		}
		j.deletePack(&b, p)
	}
	m := v.manifest
	m.Packs = slices.Concat(m.Packs[:from], j.storePacks(&b, w.finish()), m.Packs[to:])
	if err := j.storeManifest(&b, m); err != nil {
		return err
	}
	return j.commit(ctx, nil, &b)
}
