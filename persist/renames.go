package persist

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"iter"
	"math"
	"slices"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/keys"
)

// FollowHistory is [DB.History] across renames. After the version that a rename made, it yields
// those of the old name, and so on. Each has the Key that it was written under, so read it with
// [DB.GetAt] for that key and its Time.
//
// It leaves out what a name held for another key: the versions from before a rename to it, and
// those that were renamed away before it was used again. A rename is known while GC keeps its
// tombstone. To find those, each call looks at the names of all the class's versions.
func (db *DB) FollowHistory(ctx context.Context, class, key string) iter.Seq2[Version, error] {
	return func(yield func(Version, error) bool) {
		var renames map[string][]rename
		k, err := validKey(class, key)
		if err == nil {
			err = db.store.WhileOpen(ctx, func() (err error) {
				renames, err = db.renamesIn(ctx, class)
				return err
			})
		}
		if err != nil {
			yield(Version{}, err)
			return
		}
		left := rename{Version: disk.Version{Key: k, Time: math.MaxInt64}}
		for {
			var arrival rename
			into := renames[left.Name]
			if i := slices.IndexFunc(into, left.follows); i >= 0 {
				arrival, renames[left.Name] = into[i], into[i+1:] // each is followed once, so a cycle ends
			}
			if !db.yieldUnderName(ctx, arrival, left, yield) || arrival.Ext == "" {
				return
			}
			left = arrival
		}
	}
}

// rename is the tombstone of a rename.
type rename struct {
	disk.Version
	reused bool // its batch wrote the old name again, as a swap does
}

// follows reports whether r moved on the value that another rename brought to its key.
func (r rename) follows(other rename) bool {
	return other.Time < r.Time || other.Time == r.Time && !r.reused
}

// yieldUnderName yields the versions that a key had under one name, between the tombstones of the
// renames to it and from it. Either has no Ext if there was none. It reports whether to go on to the name before.
func (db *DB) yieldUnderName(ctx context.Context, arrival, left rename, yield func(Version, error) bool) bool {
	newest := left.Ext == ""
	for v, err := range db.History(ctx, left.Class, left.Name) {
		if err != nil {
			yield(Version{}, err)
			return false
		}
		// A wrong clock can date the two files of a rename apart, so a tombstone ends the name too.
		at := v.file().Time
		switch {
		case at >= left.Time:
			continue
		case !newest && v.Deleted() && arrival.Ext != "" && at <= arrival.Time:
			return true
		case !newest && v.Ext == keys.Moved, !yield(v, nil):
			return false
		case arrival.Ext != "" && at == arrival.Time:
			return true
		}
		newest = false
	}
	return true
}

// renamesIn returns the tombstones of a class's renames by their new keys, newest first.
func (db *DB) renamesIn(ctx context.Context, class string) (map[string][]rename, error) {
	renames := map[string][]rename{}
	r, page := catalog.Range{Class: class, Deleted: true}, make([]disk.Version, 0, 256)
	for {
		var err error
		page, err = db.store.Catalog.Page(ctx, r, page[:0])
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		for _, newest := range page {
			if err := db.addRenames(ctx, newest.Key, renames); err != nil {
				return nil, err
			}
			r.After = newest.Name
		}
		if len(page) < cap(page) {
			break
		}
	}
	for _, into := range renames {
		slices.SortFunc(into, func(a, b rename) int { return cmp.Compare(b.Time, a.Time) })
	}
	return renames, nil
}

func (db *DB) addRenames(ctx context.Context, k disk.Key, renames map[string][]rename) error {
	versions, err := db.store.Catalog.Versions(ctx, k)
	for i, v := range versions {
		if v.Ext != keys.Moved {
			continue
		}
		to, _, err := db.store.Catalog.ReadFile(v)
		if errors.Is(err, fs.ErrNotExist) { // GC has taken it
			continue
		} else if err != nil {
			return err
		}
		reused := i+1 < len(versions) && versions[i+1].Time == v.Time+1
		renames[string(to)] = append(renames[string(to)], rename{v, reused})
	}
	return err
}
