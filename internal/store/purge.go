package store

import (
	"context"

	"github.com/fsjournal/fsjournal/internal/disk"
)

// Purge deletes keys, even expired ones, and removes all their files.
func (s *Store) Purge(ctx context.Context, class string, keys []disk.Key) error {
	deleteKeys := func(ctx context.Context, oldNames []disk.Key) error {
		ops := make([]Op, len(keys))
		for i, k := range keys {
			ops[i] = Op{Kind: OpDelete, Key: k, evenExpired: true}
			s.Catalog.MarkStale(k.Folder())
		}
		forSync, err := s.purgeOpsForSync(ctx, class, keys, oldNames)
		if err == nil {
			_, err = s.Commit(ctx, append(ops, forSync...), Writer{})
		}
		return err
	}
	return s.WhileOpenWritable(ctx, func(ctx context.Context) error {
		return s.Collector.Purge(ctx, class, keys, func(oldNames []disk.Key) error {
			if err := s.WithRoom(ctx, true, func() error { return deleteKeys(ctx, oldNames) }); err != nil {
				return err
			}
			return s.purgeConflictHistory(ctx)
		})
	})
}
