package segment

import (
	"context"
	"strconv"
	"strings"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
)

// NewestRecentIn returns the key of the last recent file that a transaction sees, or "".
func (k *Keyspace) NewestRecentIn(ctx context.Context, tx *persist.Tx) (string, error) {
	for version, err := range tx.Search(ctx, persist.Query{Class: k.Class, Prefix: RecentFolder, Reverse: true, Limit: 1}) {
		return version.Key, err
	}
	return "", nil
}

// LastIn returns the last position that a transaction sees. Any change to the entries makes it run again.
func (k *Keyspace) LastIn(ctx context.Context, tx *persist.Tx) (int64, error) {
	stored, err := tx.Get(ctx, k.Class, ManifestKey)
	if err := vfs.Ignore(err, persist.ErrNotFound); err != nil {
		return 0, err
	}
	key, err := k.NewestRecentIn(ctx, tx)
	if err != nil {
		return 0, err
	}
	if key == "" {
		m, err := k.ParseManifest(stored)
		return m.Through, err
	}
	newest, err := tx.Get(ctx, k.Class, key)
	if err != nil {
		return 0, err
	}
	first, err := strconv.ParseInt(strings.TrimPrefix(key, RecentFolder), 10, 64)
	if err != nil {
		return 0, Damaged(k.DB.Path(newest.Version), "its name is no position")
	}
	file, err := k.parseRecent(newest, first-1, nil)
	if err != nil {
		return 0, err
	}
	return file.Last(), nil
}
