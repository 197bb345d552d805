package store

import (
	"context"
	"encoding/hex"
	"slices"

	"github.com/fsjournal/fsjournal/internal/codec"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/syncnames"
	"github.com/fsjournal/fsjournal/keys"
)

// OpenVersion opens one version, or fails with [ErrCollected].
func (s *Store) OpenVersion(ctx context.Context, v disk.Version) (f *File, err error) {
	err = s.WhileOpen(ctx, func() (err error) {
		f, err = s.openVersion(v)
		return missingIsCollected(v.Key, err)
	})
	return f, err
}

// purgeOpsForSync returns what a purge commits beside its deletes, in a store that syncs:
// a note that tells sync of the purge, and the deletes of the keys' conflict copies.
func (s *Store) purgeOpsForSync(ctx context.Context, class string, purged, oldNames []disk.Key) (ops []Op, err error) {
	classes, err := s.Catalog.Classes(ctx)
	if err != nil || class == syncnames.StateClass || class == syncnames.ConflictClass {
		return nil, err
	}
	syncs, hasConflicts := slices.Contains(classes, syncnames.StateClass), slices.Contains(classes, syncnames.ConflictClass)
	if !syncs && !hasConflicts {
		return nil, nil
	}
	var note []byte
	for i, k := range slices.Concat(purged, oldNames) {
		if i >= len(purged) {
			// An old name that is in use again holds other data.
			versions, err := s.Catalog.Versions(ctx, k)
			if err != nil {
				return nil, err
			} else if len(versions) > 0 && versions[len(versions)-1].Live() {
				continue
			}
		}
		id := syncnames.Of(k.Class, k.Name)
		note = append(hex.AppendEncode(note, []byte(id)), '\n')
		err := s.Search(ctx, Query{Class: syncnames.ConflictClass, Prefix: id.ConflictPrefix()}, false, func(v disk.Version) bool {
			ops = append(ops, Op{Kind: OpDelete, Key: v.Key})
			return true
		})
		if err != nil {
			return nil, err
		}
	}
	if syncs && len(note) > 0 {
		ops = append(ops, purgeNote(note))
	}
	return ops, nil
}

func purgeNote(text []byte) Op {
	op := Op{Kind: OpStore, Key: disk.Key{Class: syncnames.StateClass, Name: syncnames.PurgeFolder + keys.Generate()}}
	op.SetValue(codec.Encoded{Ext: "txt", Data: text})
	return op
}

// PurgeHistory removes all of a class but its keys' values. In a store that syncs it first leaves
// a note, or the deletes that it erases from the change log would look like removals by hand.
func (s *Store) PurgeHistory(ctx context.Context, class string) error {
	return s.WhileOpenWritable(ctx, func(ctx context.Context) error {
		classes, err := s.Catalog.Classes(ctx)
		if err == nil && slices.Contains(classes, syncnames.StateClass) {
			note := append(hex.AppendEncode(nil, []byte(syncnames.WholeClass(class))), '\n')
			err = s.WithRoom(ctx, true, func() error {
				_, err := s.Commit(ctx, []Op{purgeNote(note)}, Writer{})
				return err
			})
		}
		if err != nil {
			return err
		}
		return s.Collector.PurgeHistory(ctx, class)
	})
}

// purgeConflictHistory removes every trace of the conflict copies that have been deleted.
func (s *Store) purgeConflictHistory(ctx context.Context) error {
	classes, err := s.Catalog.Classes(ctx)
	if err != nil || !slices.Contains(classes, syncnames.ConflictClass) {
		return err
	}
	return s.Collector.PurgeHistory(ctx, syncnames.ConflictClass)
}

// PurgeEarlier is [Store.Purge] that deletes nothing: a key that has a value keeps it.
func (s *Store) PurgeEarlier(ctx context.Context, class string, keys []disk.Key) error {
	return s.WhileOpenWritable(ctx, func(ctx context.Context) error {
		if err := s.purgeConflictHistory(ctx); err != nil {
			return err
		}
		return s.Collector.Purge(ctx, class, keys, func([]disk.Key) error { return nil })
	})
}

// Of returns the engine of a *persist.DB. Package persist sets it, for package replica.
var Of func(db any) *Store

// MovedTo returns a persist.WriteOption that gives a delete the tombstone of a rename. Package
// persist sets it, for package replica.
var MovedTo func(key string) any
