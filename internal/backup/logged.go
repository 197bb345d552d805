package backup

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/fsjournal/fsjournal/internal/changelog"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/internal/wal"
)

// MaxWatchedFiles is the size of the largest store that a follower starts to watch, which keeps every key
// in the catalog. In a larger one it reads the change log, and only its scans find changes by hand.
var MaxWatchedFiles = 50_000

// errNeedsScan ends the reading of changes that only the files can explain.
var errNeedsScan = errors.New("the log does not explain the files")

// skipChanges moves the follower's reader to a position. If it cannot, the next round is a scan too.
func (f *follower) skipChanges(ctx context.Context, to wal.Pos) {
	skip := func() error { return store.EachBatch(ctx, f.reader, to, func([]changelog.Change) error { return nil }) }
	if f.reader != nil && skip() == nil {
		return
	}
	var err error
	if f.reader, err = f.store.Log.AllChanges(); err != nil || skip() != nil {
		f.reader = nil
	}
}

// loggedKeys is [follower.changedKeys] for a follower without a feed. It adds the logged versions to the archived ones.
func (f *follower) loggedKeys(ctx context.Context) (changed [][]disk.Version, scan bool, err error) {
	to, err := f.store.Log.Applied()
	if err != nil || f.reader == nil {
		return nil, true, err
	}
	byKey := map[disk.Key][]disk.Version{}
	add := func(changes []changelog.Change) error {
		for _, c := range changes {
			switch {
			case c.Kind == changelog.Written:
				byKey[c.Key] = append(f.withoutCollected(byKey[c.Key]), c.Version)
			case c.Kind == changelog.Noted && c.Expired: // the walk finds out whether its files have gone
				if _, met := byKey[c.Key]; !met {
					byKey[c.Key] = nil
				}
			default:
				return errNeedsScan
			}
		}
		return nil
	}
	if store.EachBatch(ctx, f.reader, to, add) != nil {
		return nil, true, ctx.Err() // a scan needs no change log
	}
	err = f.manifest.eachOfKeys(slices.Collect(maps.Keys(byKey)), func(name string, file archived) error {
		if v := versionNamed(name); file.linkTo == "" {
			byKey[v.Key] = append(byKey[v.Key], v)
		}
		return nil
	})
	for _, versions := range byKey {
		slices.SortFunc(versions, func(a, b disk.Version) int {
			return cmp.Or(cmp.Compare(a.Time, b.Time), strings.Compare(a.Ext, b.Ext), cmp.Compare(a.TTL, b.TTL))
		})
		if len(versions) > 0 {
			changed = append(changed, slices.Compact(versions))
		}
	}
	return changed, false, err
}

// withoutCollected drops the last of some versions if it has no file. A key that is written all the time then takes little memory.
func (f *follower) withoutCollected(versions []disk.Version) []disk.Version {
	if last := len(versions) - 1; last >= 0 {
		if _, err := f.store.Catalog.Stat(versions[last]); errors.Is(err, fs.ErrNotExist) {
			return versions[:last]
		}
	}
	return versions
}
