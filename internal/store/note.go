package store

import (
	"context"
	"errors"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/wal"
)

// Note commits those notes that still hold: the version is its key's newest or, if it
// was removed, the key has no value.
func (s *Store) Note(ctx context.Context, notes []wal.Note) error {
	ops := make([]Op, len(notes))
	for i := range notes {
		ops[i] = Op{Kind: OpCheck, Key: notes[i].Key, note: &notes[i]}
	}
	_, err := s.Commit(ctx, ops, Writer{})
	return err
}

// expire is the collector's [collector.Expire]. It also runs during Close.
func (s *Store) expire(ctx context.Context, versions []disk.Version, tombstone bool) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second) // GC does not wait for a paused process
	defer cancel()
	err := s.Dir.WithReserve(func() error {
		ops := make([]Op, len(versions))
		for i, v := range versions {
			ops[i] = Op{Kind: OpCheck, Key: v.Key, note: &wal.Note{Kind: wal.NoteExpired, Version: v}}
			if tombstone {
				ops[i].Kind, ops[i].evenExpired = OpDelete, true
			}
		}
		_, err := s.commit(ctx, ops, Writer{})
		return err
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return wal.ErrTryLater
	}
	return err
}
