package store

import (
	"context"
	"errors"
	"io/fs"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// checkEdits fails with a conflict if a person has edited the file of a version that a
// condition names, since the caller read it.
func (w *commit) checkEdits(ctx context.Context) error {
	if w.tx != nil {
		return w.tx.checkUnedited()
	}
	for i := range w.ops {
		for _, c := range w.ops[i].Expect {
			if c.Absent {
				continue
			}
			var found [1]catalog.Found
			err := w.store.Catalog.Lookup(ctx, &w.view, []disk.Key{w.ops[i].Key}, found[:])
			if err == nil && found[0].Live() && found[0].Time == c.Time { // the plan refuses another version
				err = w.store.checkEdit(found[0].Version, c)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Store) checkEdit(v disk.Version, c Condition) error {
	info, err := s.Catalog.Stat(v)
	if errors.Is(err, fs.ErrNotExist) {
		return s.Catalog.Gone(v)
	}
	if err != nil || !s.editedSince(v, info, c.Edited) {
		return err
	}
	edited := s.Dir.EditedAt(v, info)
	s.edits.Store(v, edited)
	s.anyEdits.Store(true)
	s.Catalog.Uncache(v) // so that the caller reads the edit
	return &ConflictError{v, edited}
}

// editedSince reports whether a file has been edited since a read that gave a time of edit, or 0.
func (s *Store) editedSince(v disk.Version, info vfs.Info, edited int64) bool {
	return edited != v.EditedAt(info) && (edited != 0 || !s.Dir.CameWithCopy(v, info))
}

// KnownEdit returns the time of the edit by hand that last made a condition on v fail,
// or 0. It looks at no file. With it, a caller who searches again after a conflict gets
// a version that will pass.
func (s *Store) KnownEdit(v disk.Version) int64 {
	if !s.anyEdits.Load() {
		return 0
	}
	known, _ := s.edits.Load(v)
	edited, _ := known.(int64)
	return edited
}
