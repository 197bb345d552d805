package store

import (
	"context"
	"errors"
	"io/fs"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/disk"
)

func (s *Store) checkUnedited(p Preconditions) error {
	if p.unedited == nil {
		return nil
	}
	now, err := s.Catalog.Stat(p.assumed[0])
	if errors.Is(err, fs.ErrNotExist) || err == nil && !now.SameContent(*p.unedited) {
		return errOutdated
	}
	return err
}

// checkEdits fails with a conflict if a person has edited the file of a version that a
// condition names, since the caller read it.
func (w *commit) checkEdits(ctx context.Context) error {
	for i := range w.ops {
		for _, c := range w.ops[i].Expect {
			if err := w.checkEdit(ctx, w.ops[i].Key, c); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *commit) checkEdit(ctx context.Context, k disk.Key, c Condition) error {
	if c.Absent {
		return nil
	}
	s := w.store
	var found [1]catalog.Found
	if err := s.Catalog.Lookup(ctx, &w.view, []disk.Key{k}, found[:]); err != nil || !found[0].Live() || found[0].Time != c.Time {
		return err // the plan refuses another version
	}
	v := found[0].Version
	info, err := s.Catalog.Stat(v)
	if errors.Is(err, fs.ErrNotExist) {
		return s.Catalog.Gone(v)
	}
	if err != nil || c.Edited == v.EditedAt(info) || c.Edited == 0 && s.Dir.CameWithCopy(v, info) {
		return err
	}
	edited := s.Dir.EditedAt(v, info)
	s.edits.Store(v, edited)
	s.anyEdits.Store(true)
	s.Catalog.Uncache(v) // so that the caller reads the edit
	return &ConflictError{v, edited}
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
