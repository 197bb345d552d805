package segment

import (
	"context"
	"errors"
	"fmt"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
)

// lostTail reports damage if there is evidence of entries after v's last.
func (s *Store) lostTail(ctx context.Context, v *View, projection string, reached int64) error {
	next := RecentKey(v.Last() + 1)
	deleted, err := s.isDeleted(ctx, next)
	if err == nil && !deleted && !v.ManifestFile.Exists() && v.Last() == 0 {
		deleted, err = s.isDeleted(ctx, ManifestKey)
	}
	var sign string
	switch {
	case err != nil:
		return err
	case deleted:
		sign = "their key was deleted"
	case v.ManifestFile.Exists() && v.Last() == 0 && v.Erased == 0:
		sign = "a manifest is first written with an entry"
	case v.Reached > v.Last():
		sign = fmt.Sprintf("the manifest has seen position %d", v.Reached)
	case reached > v.Last():
		sign = fmt.Sprintf("projection %s has seen position %d", projection, reached)
	default:
		return nil
	}
	return Damaged(s.Class+"/"+next, "the entries from position %d are missing: %s", v.Last()+1, sign)
}

// isDeleted reports whether a key's newest version is a tombstone.
func (s *Store) isDeleted(ctx context.Context, key string) (bool, error) {
	for version, err := range s.DB.History(ctx, s.Class, key) {
		return version.Deleted(), err
	}
	return false, nil
}

// Check reads every entry and returns the problems, some of which may be nil. The named projection has reached
// the highest position of any.
func (s *Store) Check(ctx context.Context, projection string, reached int64) []error {
	var inFiles []error
	checked := map[PackInfo]error{}
	err := s.WithView(ctx, func(v *View) error {
		inFiles = nil
		for _, p := range v.PackFiles {
			if err := ctx.Err(); err != nil {
				return err
			}
			if _, done := checked[p.PackInfo]; !done {
				checked[p.PackInfo] = p.Each(func(*entry.Entry) {})
			}
			inFiles = append(inFiles, checked[p.PackInfo])
		}
		for _, f := range v.KeyFiles {
			_, err := f.Records()
			inFiles = append(inFiles, err)
		}
		inFiles = append(inFiles, s.lostTail(ctx, v, projection, reached))
		if errors.Join(inFiles...) == nil {
			return nil
		}
		// If the manifest has changed, packing may have removed the file, so check again.
		now, err := s.Reload(ctx)
		if err == nil && !sameVersion(now.ManifestFile.Version, v.ManifestFile.Version) {
			return &StaleError{Cause: errors.Join(inFiles...)}
		}
		return err
	})
	return append([]error{err}, inFiles...)
}
