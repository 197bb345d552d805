package persist

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/fsjournal/fsjournal/internal/disk"
)

// ClassStats counts what a class holds. Bytes are those of the files' content.
type ClassStats struct {
	Class        string
	Keys         int // that have a value
	Versions     int // files, tombstones included
	Bytes        int64
	Garbage      int // versions that retention gives up
	GarbageBytes int64
}

// Stats counts every class at one moment, and returns them in byte order.
func (db *DB) Stats(ctx context.Context) (stats []ClassStats, err error) {
	err = db.store.WhileOpen(ctx, func() error {
		listing, err := db.store.List(ctx, "", "", nil)
		if err != nil {
			return err
		}
		defer listing.Close()
		classes, err := db.store.Catalog.Classes(ctx)
		if err != nil {
			return err
		}
		for _, class := range classes {
			stats = append(stats, ClassStats{Class: class})
		}
		return listing.EachKey(func(versions []disk.Version) error {
			i, ok := slices.BinarySearch(classes, versions[0].Class)
			if !ok {
				return nil
			}
			return errors.Join(ctx.Err(), db.count(&stats[i], versions))
		})
	})
	return stats, err
}

func (db *DB) count(stats *ClassStats, versions []disk.Version) error {
	policy, err := db.store.Settings.Of(stats.Class)
	if err != nil {
		return err
	}
	if policy.Live(versions[len(versions)-1], db.store.Now) {
		stats.Keys++
	}
	garbage := policy.Judge(versions, db.store.Now()).Garbage
	for i, v := range versions {
		info, err := db.store.Catalog.Stat(v)
		if errors.Is(err, fs.ErrNotExist) {
			continue // collected meanwhile
		} else if err != nil {
			return err
		}
		stats.Versions++
		stats.Bytes += info.Size
		if i < garbage {
			stats.Garbage++
			stats.GarbageBytes += info.Size
		}
	}
	return nil
}
