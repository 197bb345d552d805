package store

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/changelog"
	"github.com/fsjournal/fsjournal/internal/disk"
)

const expiryCheckEvery = 500 * time.Millisecond

type versionTime struct {
	disk.Key
	time int64
}

func (w *Watcher) noteExpired(changes []catalog.Change) {
	for _, c := range changes {
		if c.Expired {
			w.expired[versionTime{c.Key, c.Time}] = true
		}
	}
}

// checkExpiry reports the versions that have expired since the last check, and those that
// are live again because the clock has been corrected.
func (w *Watcher) checkExpiry(ctx context.Context, report func(catalog.Change)) error {
	began, expired := time.Now(), map[versionTime]bool{}
	versions, err := w.versionsToCheck(ctx)
	if err != nil {
		return err
	}
	for _, v := range slices.DeleteFunc(versions, disk.Version.Tombstone) {
		live, err := w.s.Live(v)
		if err != nil {
			return err
		}
		id := versionTime{v.Key, v.Time}
		if !live {
			expired[id] = true
		}
		switch {
		case !live && !w.expired[id]:
			report(catalog.Change{Change: changelog.Removal(v, true), Unlogged: true, Before: v})
		case live && w.expired[id]:
			info, err := w.s.Catalog.Stat(v)
			if err == nil {
				change := changelog.Change{Version: v, Kind: changelog.Noted, Edited: v.EditedAt(info)}
				report(catalog.Change{Change: change, Unlogged: true, Before: v, Revived: true})
			} else if !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	w.expired, w.nextExpiryCheck = expired, time.Now().Add(max(expiryCheckEvery, 50*time.Since(began)))
	return nil
}

func (w *Watcher) noteLasting(v disk.Version) {
	if v.TTL > 0 {
		w.lasting = nil
	} else if w.lasting != nil && v.Name != "" {
		w.lasting[v.Class] = true
	}
}

// nothingExpires spares an idle watcher the look at every key.
func (w *Watcher) nothingExpires() bool {
	for class := range w.lasting {
		if policy, err := w.s.Settings.Of(class); err != nil || policy.Expires() {
			return false
		}
	}
	return w.lasting != nil && len(w.expired) == 0
}

// versionsToCheck returns the newest version of each key in the range. Where this process runs
// GC, which logs expiries, it returns only those that are known to have expired.
func (w *Watcher) versionsToCheck(ctx context.Context) (versions []disk.Version, err error) {
	if w.s.ReadOnly || w.s.NoGC {
		if !w.nothingExpires() {
			versions, w.lasting = w.feed.Newest(), map[string]bool{}
		}
		for _, v := range versions {
			w.noteLasting(v)
		}
		return versions, nil
	}
	keys := make([]disk.Key, 0, len(w.expired))
	for id := range w.expired {
		keys = append(keys, id.Key)
	}
	found := make([]catalog.Found, len(keys))
	err = w.s.Catalog.Lookup(ctx, new(catalog.View), keys, found)
	for _, f := range found {
		if f.Live() && w.expired[versionTime{f.Key, f.Time}] {
			versions = append(versions, f.Version)
		}
	}
	return versions, err
}
