package store

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/changelog"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/internal/wal"
)

const notesPerRecord = 1024

// logByHand logs changes by hand, and then adopts their files, so that none is found twice.
func (s *Store) logByHand(ctx context.Context, changes []catalog.Change) error {
	for part := range slices.Chunk(changes, notesPerRecord) {
		var notes []wal.Note
		files := map[disk.Version]vfs.Info{}
		for _, c := range part {
			info, err := s.Catalog.Stat(c.Version)
			switch {
			case err == nil:
				notes, files[c.Version] = append(notes, wal.Note{Kind: wal.NoteByHand, Version: c.Version, Edited: c.EditedAt(info)}), info
			case !errors.Is(err, fs.ErrNotExist):
				return err
			case c.Tombstone() && c.Before.Live():
				notes = append(notes, wal.Note{Kind: wal.NoteRemoved, Version: c.Before})
			}
		}
		if err := s.Note(ctx, notes); err != nil {
			return err
		}
		for v, info := range files {
			// The log explains a file that cannot be adopted, and a read reports one that is damaged.
			_ = s.Dir.Adopt(v, info)
		}
	}
	return nil
}

// logSeenByHand logs the changes by hand that the catalog has seen. After a failure they stay queued.
func (s *Store) logSeenByHand(ctx context.Context) error {
	return s.Catalog.TakeByHand(func(changes []catalog.Change) error {
		changes, err := s.withoutLogged(ctx, changes)
		if err != nil {
			return err
		}
		return s.logByHand(ctx, slices.DeleteFunc(changes, func(c catalog.Change) bool {
			if c.Version != c.Before {
				return s.isExpiry(c)
			}
			provenance, _, err := s.Dir.Provenance(c.Version)
			return err == nil && provenance == disk.Own // a writer has logged it
		}))
	})
}

// withoutLogged leaves out the unsure changes that the change log explains.
func (s *Store) withoutLogged(ctx context.Context, changes []catalog.Change) ([]catalog.Change, error) {
	last, purged := map[disk.Key]changelog.Change{}, map[string]bool{}
	for _, c := range changes {
		if c.Unsure {
			last[c.Key] = changelog.Change{}
		}
	}
	if len(last) == 0 {
		return changes, nil
	}
	applied, err := s.Log.Applied()
	if err != nil {
		return nil, err
	}
	reader, err := s.Log.AllChanges()
	for more := true; more && err == nil; err = cmp.Or(err, ctx.Err()) {
		var batches []changelog.Batch
		batches, more, err = reader.Next(applied)
		for _, batch := range batches {
			for _, c := range batch.Changes {
				if c.Kind == changelog.Purged {
					purged[c.Class] = true
				} else if _, wanted := last[c.Key]; wanted {
					last[c.Key] = c
				}
			}
		}
	}
	return slices.DeleteFunc(changes, func(c catalog.Change) bool {
		if logged := last[c.Key]; logged.Ext != "" {
			return c.Unsure && logged.SameState(c.Change)
		}
		return c.Unsure && c.Tombstone() && purged[c.Class] // the log must not name a purged key again
	}), err
}

func (s *Store) keepLoggingByHand() {
	s.repeat(disk.TaskLogByHand, func() error { return s.logSeenByHand(s.closing) })
}

// isExpiry reports whether a change is the removal of a version that had expired.
func (s *Store) isExpiry(c catalog.Change) bool {
	if !c.Unlogged || !c.Tombstone() || !c.Before.Live() || c.Time != c.Before.Time {
		return false
	}
	live, err := s.Live(c.Before)
	return err == nil && !live
}
