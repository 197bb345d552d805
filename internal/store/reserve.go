package store

import (
	"context"
	"errors"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/internal/wal"
)

// WithRoom calls work again for as long as it finds the disk full and some room
// can be made. Only deletes may take the last of the reserve.
func (s *Store) WithRoom(ctx context.Context, onlyDeletes bool, work func() error) error {
	for collected := false; ; {
		err := work()
		if !vfs.IsFull(err) || errors.Is(err, wal.ErrUnknownOutcome) {
			return err
		}
		made := false
		// The caller reports the full disk, which is the cause of any failure here.
		_ = s.WhileOpenWritable(ctx, func(ctx context.Context) error {
			// Garbage is collected before the reserve runs out, since naming a committed file may need the rest.
			if !collected && s.Dir.ReserveIsLow() {
				collected, made = true, true
				_, err := s.Collector.Pass(ctx, "")
				return errors.Join(err, s.Dir.FillReserve())
			}
			made = s.Dir.SpendReserve(onlyDeletes)
			return nil
		})
		if !made {
			return err
		}
	}
}
