package writer

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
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

func packingIsDue(v *segment.View) bool {
	size := 0
	for _, r := range v.Recent {
		size += len(r.Data)
	}
	return len(v.Recent) >= maxRecentFiles || len(v.Recent) > 1 && size >= maxRecentBytes
}

// RequestPacking wakes the background packer.
func (pk *Packer) RequestPacking() {
	select {
	case pk.packingDue <- struct{}{}:
	default:
	}
}

// packInBackground packs on request until the journal closes. It serves a last request then, so that a program
// that records once and exits still packs.
func (pk *Packer) packInBackground() {
	for {
		select {
		case <-pk.packingDue:
		case <-pk.Life.Done():
			if len(pk.packingDue) == 0 {
				return
			}
			<-pk.packingDue
		}
		if err := pk.pack(context.Background()); err != nil && !errors.Is(err, persist.ErrClosed) {
			pk.DB.Logger().Error("journal: packing failed, and will be tried again", "class", pk.Class, "error", err)
			select { // pause, so that not every append retries
			case <-time.After(time.Second):
			case <-pk.Life.Done():
				return
			}
		}
	}
}

// pack packs recent files and merges small packs until neither is due.
func (pk *Packer) pack(ctx context.Context) error {
	lock, err := pk.LockWithin(ctx, segment.MaintenanceKey, maintenanceWait)
	if lock == nil {
		return err
	}
	defer pk.Unlock(lock)
	for {
		v, err := pk.Refresh(ctx)
		if err != nil {
			return err
		}
		pk.keepReserve(&v.Manifest, v.Recent)
		// Merging goes first, or busy writers would never leave time for it.
		if from, to := mergeable(v); from < to {
			err = pk.Repack(ctx, v, from, to, 0)
		} else if packingIsDue(v) {
			err = pk.Repack(ctx, v, len(v.Packs), len(v.Packs), len(v.Recent)-1)
		} else {
			return nil
		}
		if err != nil {
			if err := pk.ignoreLostRace(ctx, v, err); err != nil {
				return err
			}
		}
	}
}

// mergeable returns a run of small packs that is worth merging, as [from, to).
func mergeable(v *segment.View) (from, to int) {
	var entries int
	var size int64
	for i, p := range v.Packs {
		if p.Entries >= segment.MaxPackEntries/2 || p.Bytes >= segment.MaxPackBytes/3 {
			if i-from > 1 { // a large pack follows, so this run cannot grow
				return from, i
			}
			from, entries, size = i+1, 0, 0
			continue
		}
		entries, size = entries+p.Entries, size+p.Bytes
		if entries >= segment.MaxPackEntries/2 || size >= segment.MaxPackBytes/3 || i+1-from == maxSmallPacks {
			return from, i + 1
		}
	}
	return 0, 0
}

// Repack replaces the packs in [from, to) and the n oldest recent files, which must be adjacent, with new
// packs. Appends change only the newest recent file, so they do not conflict with it.
func (pk *Packer) Repack(ctx context.Context, v *segment.View, from, to, n int) error {
	m := v.Manifest
	if n > 0 {
		m.Through, m.Reached = v.Recent[n-1].Last(), v.Last()
	}
	var b persist.Batch
	b.Check(pk.Class, segment.ManifestKey, persist.IfVersion(v.ManifestFile.Version))
	pw := segment.PackWriter{Erasures: v.Erasures, Expect: int(v.Starts[to] - v.Starts[from] + m.Through - v.Through)}
	for _, p := range v.PackFiles[from:to] {
		if err := p.Each(pw.Add); err != nil {
			return err
		}
		pk.deletePack(&b, p)
	}
	pk.packRecent(&b, v.Recent[:n], pw.Add)
	m.Packs = slices.Concat(m.Packs[:from], pk.storePacks(&b, pw.Finish()), m.Packs[to:])
	if err := pk.storeManifest(&b, m); err != nil {
		return err
	}
	return pk.Commit(ctx, nil, &b)
}
